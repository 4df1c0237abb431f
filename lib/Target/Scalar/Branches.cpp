/// \file
/// From structured control flow to branches.

#include "ScalarBuilder.h"
#include "Target/Lowering.h"

#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Rewrite/PatternApplicator.h"

namespace mlir::shoal {

/// Upstream compares only the low 32 bits, so the cases are numbered from 0.
static void renumberCases(scf::IndexSwitchOp op) {
  ScalarBuilder b(op.getLoc(), op);
  Type index = b.getIndexType();
  Value position = b.integer(index, op.getNumCases());
  for (auto [i, label] : llvm::enumerate(op.getCases()))
    position = b.select(
        b.compare(ScalarBuilder::I::eq, op.getArg(), b.integer(index, label)),
        b.integer(index, i), position);
  op.getArgMutable().set(position);
  op.setCases(llvm::to_vector(llvm::seq<int64_t>(op.getNumCases())));
}

static bool isStructured(Operation *op) {
  return isa<scf::ForOp, scf::WhileOp, scf::IfOp, scf::IndexSwitchOp>(op);
}

bool isInControlFlow(Operation *op) {
  return isa<func::FuncOp>(op->getParentOp()) ||
         isStructured(op->getParentOp());
}

LogicalResult lowerToBranches(Operation *root) {
  SmallVector<Operation *> ops;
  root->walk([&](Operation *op) {
    if (isStructured(op))
      ops.push_back(op);
    if (auto choice = dyn_cast<scf::IndexSwitchOp>(op))
      renumberCases(choice);
  });
  RewritePatternSet patterns(root->getContext());
  populateSCFToControlFlowConversionPatterns(patterns);
  FrozenRewritePatternSet frozen(std::move(patterns));
  PatternApplicator applicator(frozen);
  applicator.applyDefaultCostModel();

  // Splitting a block moves all that follows, so the last op goes first.
  PatternRewriter rewriter(root->getContext());
  for (Operation *op : llvm::reverse(ops))
    if (!isInControlFlow(op) ||
        failed(applicator.matchAndRewrite(op, rewriter)))
      return op->emitOpError() << "has no lowering to branches";
  return success();
}

} // namespace mlir::shoal
