#include "Transforms/Utils/Kernels.h"

#include "shoal/Transforms/Compute/Passes.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_FOLDPASS
#include "shoal/Transforms/Compute/Passes.h.inc"
namespace {

template <typename... Ops>
RewritePatternSet getPatternsOf(MLIRContext *context) {
  RewritePatternSet patterns(context);
  (Ops::getCanonicalizationPatterns(patterns, context), ...);
  return patterns;
}

struct FoldPass final : impl::FoldPassBase<FoldPass> {
  void runOnOperation() override {
    rewriteGreedily(getOperation(),
                    getPatternsOf<scf::ForOp, scf::IfOp, scf::IndexSwitchOp,
                                  tensor::ExtractSliceOp, tensor::InsertSliceOp,
                                  tensor::PadOp>(&getContext()));
  }
};

} // namespace
} // namespace mlir::shoal
