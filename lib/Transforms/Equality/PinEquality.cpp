/// \file
/// NCCL gives all members of one group the same sum, but another group with the
/// same operands may add them in another order.

#include "Demands.h"
#include "Transforms/Utils/Kernels.h"
#include "Transforms/Utils/OrderedFold.h"
#include "Transforms/Utils/TensorBuilder.h"
#include "shoal/Dialect/Nccl/Nccl.h"
#include "shoal/Transforms/Equality/Passes.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_PINEQUALITYPASS
#include "shoal/Transforms/Equality/Passes.h.inc"
namespace {

/// Follows demands back for as long as only mathematics meets them.
SetVector<Operation *> findReliedOn(Equality &equality,
                                    SmallVector<Demand> demands) {
  Partitions &partitions = equality.getPartitions();
  SetVector<Operation *> reductions;
  DenseSet<std::pair<Value, Attribute>> seen;
  while (!demands.empty()) {
    auto [value, within] = demands.pop_back_val();
    within = partitions.meet(within, equality.of(value));
    if (partitions.refines(within, equality.bitsOf(value)) ||
        !seen.insert({value, within.getKey()}).second)
      continue;
    Operation *op = value.getDefiningOp();
    if (auto reduction = dyn_cast_if_present<Reduction>(op);
        reduction && dependsOnOrder(reduction))
      reductions.insert(op);
    // Past an op that links replicas, any of its operands' equalities may
    // count.
    bool links = isa_and_present<Collective, AssumeSharedOp>(op);
    for (Value source : Sources(value).getAll())
      demands.push_back({source, links ? partitions.all() : within});
  }
  return reductions;
}

struct PinEqualityPass final : impl::PinEqualityPassBase<PinEqualityPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (failed(requireReplicas(function)))
      return signalPassFailure();
    Equality equality(function);
    std::optional<SmallVector<Demand>> demands =
        checkDemands(function, equality);
    if (!demands)
      return signalPassFailure();
    if (nccl::hasExtensions(function, nccl::Extensions::RankOrder))
      return markAllAnalysesPreserved();

    // A claim is about bits too, and should not fail for want of an order.
    function.walk([&](AssumeSharedOp claim) {
      demands->push_back(
          {claim.getInput(), equality.getPartitions().get(claim.getGroup())});
    });
    for (Operation *op : findReliedOn(equality, std::move(*demands)))
      replace(op, buildOrderedFold(cast<Reduction>(op)));
  }
};

} // namespace
} // namespace mlir::shoal
