#include "Simplifier.h"
#include "shoal/Analysis/Preconditions.h"
#include "shoal/Transforms/Simplify/Passes.h"

#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_SIMPLIFYPASS
#include "shoal/Transforms/Simplify/Passes.h.inc"

Simplifier::Simplifier(func::FuncOp function, bool deterministic)
    : function(function), deterministic(deterministic),
      costs(CostModel::of(function)),
      partitions(function.getContext(), getReplicas(function).value_or(1)) {}

bool Simplifier::pays(Operation *op, StringRef rewrite, StringRef what,
                      double beforeUs, double afterUs) {
  bool gains = afterUs <= beforeUs;
  StringRef verdict = gains ? "made" : "declined";
  // With one decimal the two times could look the same.
  if (std::abs(afterUs - beforeUs) < 0.1)
    remarkOn(op, verdict, rewrite, what,
             gains ? " takes no longer than " : " takes a little longer than ",
             beforeUs, " us");
  else
    remarkOn(op, verdict, rewrite, what, " takes ", afterUs, " us instead of ",
             beforeUs);
  return gains;
}

void Simplifier::run() {
  SmallVector<Collective> locals;
  SmallVector<AllGatherOp> wholes;
  {
    Equality equality(function);
    function.walk([&](Operation *op) {
      auto gather = dyn_cast<AllGatherOp>(op);
      auto collective = dyn_cast<Collective>(op);
      if (gather && gathersItsSlice(gather, equality))
        wholes.push_back(gather);
      else if (collective && canBeLocal(collective, equality))
        locals.push_back(collective);
      else
        noteFactors(op, equality);
    });
  }
  for (AllGatherOp gather : wholes) {
    auto slice = gather.getInput().getDefiningOp<SliceOp>();
    replace(gather, slice.getInput());
    if (slice->use_empty())
      slice.erase();
  }
  llvm::for_each(locals, makeLocal);

  // A rewrite erases only ops that this walk has passed, and what it makes is
  // seen by the rewrites of the users. So one walk is enough.
  function.walk([&](Operation *op) {
    if (auto slice = dyn_cast<SliceOp>(op)) {
      if (auto whole = slice.getInput().getDefiningOp<AllReduceOp>())
        scatter(slice, whole);
      else if (auto gather = slice.getInput().getDefiningOp<AllGatherOp>())
        cancel(slice, gather);
    } else if (auto outer = dyn_cast<AllReduceOp>(op)) {
      if (auto inner = outer.getInput().getDefiningOp<AllReduceOp>())
        merge(outer, inner);
    } else if (isa<AllGatherOp, AllToAllOp, BroadcastOp, PermuteOp>(op)) {
      narrow(cast<Collective>(op));
    } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
      for (unsigned index : llvm::seq(loop.getNumResults()))
        hoist(loop, index);
    } else {
      sum(op);
    }
  });
}

namespace {

struct SimplifyPass final : impl::SimplifyPassBase<SimplifyPass> {
  using Base::Base;
  void runOnOperation() override {
    if (failed(requireReplicas(getOperation())) ||
        failed(requireTensorProgram(getOperation())))
      return signalPassFailure();
    Simplifier(getOperation(), deterministic).run();
  }
};

} // namespace
} // namespace mlir::shoal
