#include "shoal/Analysis/Equality.h"
#include "shoal/Transforms/Equality/Passes.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_PRINTEQUALITYPASS
#include "shoal/Transforms/Equality/Passes.h.inc"
namespace {

struct PrintEqualityPass final
    : impl::PrintEqualityPassBase<PrintEqualityPass> {
  void runOnOperation() override {
    if (failed(requireReplicas(getOperation())))
      return signalPassFailure();
    Equality equality(getOperation());
    auto list = [&](ValueRange values, Partition (Equality::*of)(Value)) {
      SmallVector<Attribute> groups;
      for (Value value : values)
        groups.push_back(
            equality.getPartitions().getGroup((equality.*of)(value)));
      return ArrayAttr::get(&getContext(), groups);
    };

    getOperation()->walk([&](Operation *op) {
      SmallVector<Value> arguments;
      for (Region &region : op->getRegions())
        llvm::append_range(arguments, region.getArguments());
      if (!arguments.empty())
        op->setAttr("equal_arguments", list(arguments, &Equality::of));
      ValueRange results = isa<func::ReturnOp>(op)
                               ? ValueRange(op->getOperands())
                               : op->getResults();
      ArrayAttr equal = list(results, &Equality::of);
      if (!equal.empty())
        op->setAttr("equal", equal);
      if (ArrayAttr bits = list(results, &Equality::bitsOf); bits != equal)
        op->setAttr("equal_bits", bits);
    });
  }
};

} // namespace
} // namespace mlir::shoal
