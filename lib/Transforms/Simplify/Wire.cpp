/// \file
/// The two halves of `--wire bf16`. The program is checked between them, while
/// its reductions are still single ops.

#include "Transforms/Utils/OrderedFold.h"
#include "Transforms/Utils/TensorBuilder.h"
#include "shoal/Analysis/Remarks.h"
#include "shoal/Dialect/Nccl/Nccl.h"
#include "shoal/Transforms/Simplify/Passes.h"

#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_SENDASBF16PASS
#define GEN_PASS_DEF_SUMINF32PASS
#include "shoal/Transforms/Simplify/Passes.h.inc"
namespace {

/// Whether `op` sends elements of `type` to be summed.
bool sums(Reduction op, Type type) {
  RankedTensorType sent = op.getInput().getType();
  return sent.getElementType() == type && sent.getNumElements() > 0 &&
         op.getGroupSize() > 1 &&
         (op.getKind() == Kind::Add || op.getKind() == Kind::Mean);
}

struct SendAsBf16Pass final : impl::SendAsBf16PassBase<SendAsBf16Pass> {
  void runOnOperation() override {
    if (failed(requireReplicas(getOperation())))
      return signalPassFailure();
    getOperation().walk([&](Reduction op) {
      TensorBuilder builder(op);
      Type wide = builder.getF32Type(), narrow = builder.getBF16Type();
      if (!sums(op, wide))
        return;
      if (op.getInput().getType().getNumElements() == 1)
        return remarkDeclined(op, "wire", "one element would save nothing");
      remarkMade(op, "wire", "sent as bf16, and summed in f32");
      carryAs(
          op, builder, narrow,
          [&](Value x) { return arith::TruncFOp::create(builder, narrow, x); },
          [&](Value x) { return arith::ExtFOp::create(builder, wide, x); });
    });
  }
};

struct SumInF32Pass final : impl::SumInF32PassBase<SumInF32Pass> {
  void runOnOperation() override {
    if (failed(requireReplicas(getOperation())))
      return signalPassFailure();
    if (nccl::hasExtensions(getOperation(), nccl::Extensions::RankOrder))
      return markAllAnalysesPreserved();
    getOperation().walk([&](Reduction op) {
      if (sums(op, BFloat16Type::get(&getContext())))
        replace(op, buildOrderedFold(op));
    });
  }
};

} // namespace
} // namespace mlir::shoal
