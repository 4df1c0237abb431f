#include "Branches.h"

#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Rewrite/PatternApplicator.h"

namespace mlir::shoal {

LogicalResult lowerToBranches(Operation *root) {
  SmallVector<Operation *> ops;
  root->walk([&](Operation *op) {
    if (isa<scf::ForOp, scf::WhileOp, scf::IfOp, scf::IndexSwitchOp>(op))
      ops.push_back(op);
  });
  RewritePatternSet patterns(root->getContext());
  populateSCFToControlFlowConversionPatterns(patterns);
  FrozenRewritePatternSet frozen(std::move(patterns));
  PatternApplicator applicator(frozen);
  applicator.applyDefaultCostModel();

  // Splitting a block moves all that follows, so the last op goes first.
  PatternRewriter rewriter(root->getContext());
  for (Operation *op : llvm::reverse(ops))
    if (failed(applicator.matchAndRewrite(op, rewriter)))
      return op->emitOpError() << "has no lowering to branches";
  return success();
}

} // namespace mlir::shoal
