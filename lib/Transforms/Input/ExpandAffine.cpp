#include "Steps.h"

#include "shoal/Transforms/Input/Passes.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_EXPANDAFFINEPASS
#include "shoal/Transforms/Input/Passes.h.inc"
namespace {

struct ExpandAffinePass final : impl::ExpandAffinePassBase<ExpandAffinePass> {
  void runOnOperation() override {
    auto isAffine = [](Operation *op) {
      return isa_and_present<affine::AffineDialect>(op->getDialect());
    };
    bool found = false;
    getOperation().walk([&](Operation *op) { found |= isAffine(op); });
    if (!found)
      return markAllAnalysesPreserved();
    RewritePatternSet patterns(&getContext());
    populateAffineToStdConversionPatterns(patterns);
    affine::populateAffineExpandIndexOpsPatterns(patterns);
    if (failed(convertOps(getOperation(), isAffine, std::move(patterns))))
      signalPassFailure();
  }
};

} // namespace
} // namespace mlir::shoal
