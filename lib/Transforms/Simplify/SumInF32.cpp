#include "Transforms/Utils/HalfFloats.h"
#include "Transforms/Utils/Kernels.h"
#include "Transforms/Utils/OrderedFold.h"
#include "Transforms/Utils/TensorBuilder.h"
#include "shoal/Transforms/Simplify/Passes.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_SUMINF32PASS
#include "shoal/Transforms/Simplify/Passes.h.inc"
namespace {

struct SumInF32Pass final : impl::SumInF32PassBase<SumInF32Pass> {
  void runOnOperation() override {
    if (failed(requireReplicas(getOperation())))
      return signalPassFailure();
    if (nccl::hasExtensions(getOperation(), nccl::Extensions::RankOrder))
      return markAllAnalysesPreserved();
    getOperation().walk([&](Reduction op) {
      if (sendsSum(op, BFloat16Type::get(&getContext())))
        replace(op, buildOrderedFold(op));
    });
  }
};

} // namespace
} // namespace mlir::shoal
