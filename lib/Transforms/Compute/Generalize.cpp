#include "Lowerings.h"

#include "shoal/Dialect/Shoal/Shoal.h"
#include "shoal/Transforms/Compute/Passes.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_GENERALIZEPASS
#include "shoal/Transforms/Compute/Passes.h.inc"
namespace {

/// A tensor with no elements needs no computing. Most lowerings, here and
/// upstream, would make invalid slices of one.
struct DropEmptyResult final : RewritePattern {
  explicit DropEmptyResult(MLIRContext *context)
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/2, context) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    if (op->getNumResults() != 1 || isa<tensor::EmptyOp>(op) ||
        !isa_and_present<arith::ArithDialect, linalg::LinalgDialect,
                         tensor::TensorDialect>(op->getDialect()))
      return failure();
    auto type = dyn_cast<RankedTensorType>(op->getResult(0).getType());
    if (!type || !llvm::is_contained(type.getShape(), 0))
      return failure();
    rewriter.replaceOp(op, createEmpty(rewriter, op->getLoc(), type));
    return success();
  }
};

LogicalResult lowerSoftmax(linalg::SoftmaxOp op, PatternRewriter &rewriter) {
  std::optional<SmallVector<Value>> results = op.decomposeOperation(rewriter);
  if (!results)
    return failure();
  rewriter.replaceOp(op, *results);
  return success();
}

LogicalResult lowerPack(linalg::PackOp op, PatternRewriter &rewriter) {
  // Upstream always pads, and cannot make a complex zero to do it with.
  if (!op.getPaddingValue()) {
    Value zero =
        createZero(rewriter, op.getLoc(), op.getSourceType().getElementType());
    rewriter.modifyOpInPlace(op,
                             [&] { op.getPaddingValueMutable().assign(zero); });
  }
  return linalg::lowerPack(rewriter, op, /*lowerPadLikeWithInsertSlice=*/false);
}

LogicalResult lowerUnpack(linalg::UnPackOp op, PatternRewriter &rewriter) {
  return linalg::lowerUnPack(rewriter, op,
                             /*lowerUnpadLikeWithExtractSlice=*/false);
}

/// Lets the body capture a scalar input.
LogicalResult captureScalar(linalg::GenericOp kernel,
                            PatternRewriter &rewriter) {
  for (OpOperand *input : kernel.getDpsInputOperands()) {
    if (!kernel.isScalar(input))
      continue;
    unsigned position = input->getOperandNumber();
    rewriter.replaceAllUsesWith(kernel.getMatchingBlockArgument(input),
                                input->get());
    rewriter.modifyOpInPlace(kernel, [&] {
      SmallVector<AffineMap> maps = kernel.getIndexingMapsArray();
      maps.erase(maps.begin() + position);
      kernel.setIndexingMapsAttr(rewriter.getAffineMapArrayAttr(maps));
      kernel.getBody()->eraseArgument(position);
      kernel.getInputsMutable().erase(position);
    });
    return success();
  }
  return failure();
}

/// Makes an output with one element per iteration fresh. If the body reads its
/// old value, that becomes an input.
LogicalResult untieOutput(linalg::GenericOp kernel, PatternRewriter &rewriter) {
  for (auto [position, output] : llvm::enumerate(kernel.getOutputsMutable())) {
    AffineMap map = kernel.getMatchingIndexingMap(&output);
    if (!map.isPermutation() || isFresh(kernel, output))
      continue;
    Value old = output.get();
    BlockArgument element = kernel.getMatchingBlockArgument(&output);
    Value empty = createEmpty(rewriter, kernel.getLoc(), old.getType());
    rewriter.modifyOpInPlace(kernel, [&] {
      output.set(empty);
      if (element.use_empty())
        return;
      int64_t inputs = kernel.getNumDpsInputs();
      SmallVector<AffineMap> maps = kernel.getIndexingMapsArray();
      maps.insert(maps.begin() + inputs, map);
      kernel.setIndexingMapsAttr(rewriter.getAffineMapArrayAttr(maps));
      element.replaceAllUsesWith(kernel.getBody()->insertArgument(
          inputs, element.getType(), element.getLoc()));
      kernel.getInputsMutable().append(old);
    });
    return success();
  }
  return failure();
}

/// A kernel that never runs leaves its outputs as they were.
LogicalResult dropIdleKernel(linalg::GenericOp kernel,
                             PatternRewriter &rewriter) {
  if (countIterations(kernel) != 0)
    return failure();
  rewriter.replaceOp(kernel, kernel.getOutputs());
  return success();
}

LogicalResult hoistRank(RankOp rank, PatternRewriter &rewriter) {
  auto kernel = rank->getParentOfType<linalg::GenericOp>();
  if (!kernel)
    return failure();
  rewriter.moveOpBefore(rank, kernel);
  return success();
}

RewritePatternSet getLowerings(MLIRContext *context) {
  RewritePatternSet patterns(context);
  patterns.add<DropEmptyResult>(context);
  populateTensorLowerings(patterns);
  populateLoopLowerings(patterns);
  linalg::populateElementwiseToLinalgConversionPatterns(patterns);
  linalg::populateLinalgNamedOpsGeneralizationPatterns(patterns);
  linalg::populateDecomposeWinogradOpsPatterns(patterns);
  patterns.add(lowerSoftmax);
  patterns.add(lowerPack);
  patterns.add(lowerUnpack);
  patterns.add(dropIdleKernel);
  patterns.add(captureScalar);
  patterns.add(untieOutput);
  patterns.add(hoistRank);
  return patterns;
}

/// Whether the body calls the runtime, or does more with tensors than to read
/// their elements.
bool needsHost(linalg::GenericOp kernel) {
  WalkResult walk = kernel.getBody()->walk([](Operation *op) {
    return isa<InvokeOp>(op) ||
                   llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>)
               ? WalkResult::interrupt()
               : WalkResult::advance();
  });
  return walk.wasInterrupted();
}

bool isDestination(OpOperand &use) {
  Operation *user = use.getOwner();
  auto op = dyn_cast<DestinationStyleOpInterface>(user);
  if (!op || !op.isDpsInit(&use))
    return false;
  auto kernel = dyn_cast<linalg::GenericOp>(user);
  return !kernel || isFresh(kernel, use);
}

/// Gives zeros to the users of `empty` that take it for a value.
void fillForReaders(RewriterBase &rewriter, tensor::EmptyOp empty) {
  if (llvm::all_of(empty->getUses(), isDestination))
    return;
  Location loc = empty.getLoc();
  rewriter.setInsertionPoint(empty);
  Value zero = createZero(rewriter, loc, empty.getType().getElementType());
  rewriter.replaceUsesWithIf(
      empty, createFill(rewriter, loc, empty.getType(), zero),
      [](OpOperand &use) { return !isDestination(use); });
  if (empty.use_empty())
    rewriter.eraseOp(empty);
}

struct GeneralizePass final : impl::GeneralizePassBase<GeneralizePass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (failed(checkTypes(function)))
      return signalPassFailure();
    rewriteGreedily(function, getLowerings(&getContext()));
    if (failed(checkKernelForm(function)))
      return signalPassFailure();

    IRRewriter rewriter(&getContext());
    function.walk([&](linalg::GenericOp kernel) {
      if (needsHost(kernel))
        lowerToHostLoops(rewriter, kernel);
    });
    function.walk(
        [&](tensor::EmptyOp empty) { fillForReaders(rewriter, empty); });
  }
};

} // namespace
} // namespace mlir::shoal
