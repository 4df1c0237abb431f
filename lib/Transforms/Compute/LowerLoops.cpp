#include "Accumulators.h"
#include "Lowerings.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::shoal {
namespace {

scf::ValueVector createLoops(OpBuilder &builder, Location loc,
                             ValueRange begins, ValueRange ends,
                             ValueRange steps, ValueRange initial,
                             LoopBody body) {
  return scf::buildLoopNest(
             builder, loc, begins, ends, steps, initial,
             [&](OpBuilder &inner, Location, ValueRange counters,
                 ValueRange carried) { return body(inner, counters, carried); })
      .results;
}

/// Copies the ops of `block` but for its terminator.
void cloneOps(OpBuilder &builder, Block &block, IRMapping &mapping) {
  for (Operation &op : block.without_terminator())
    builder.clone(op, mapping);
}

LogicalResult lowerForall(scf::ForallOp op, PatternRewriter &rewriter) {
  auto runOne = [&](OpBuilder &body, ValueRange counters, ValueRange shared) {
    IRMapping mapping;
    mapping.map(op.getInductionVars(), counters);
    mapping.map(op.getRegionIterArgs(), shared);
    cloneOps(body, *op.getBody(), mapping);
    scf::ValueVector next(shared);
    for (Operation &yielded : op.getTerminator().getYieldingOps()) {
      auto insert = cast<tensor::ParallelInsertSliceOp>(yielded);
      auto mapped = [&](ValueRange values) {
        return llvm::map_to_vector(values, [&](Value value) {
          return mapping.lookupOrDefault(value);
        });
      };
      Value &dest = next[cast<BlockArgument>(insert.getDest()).getArgNumber() -
                         op.getRank()];
      dest = tensor::InsertSliceOp::create(
          body, insert.getLoc(), dest.getType(),
          mapping.lookupOrDefault(insert.getSource()), dest,
          mapped(insert.getOffsets()), mapped(insert.getSizes()),
          mapped(insert.getStrides()), insert.getStaticOffsets(),
          insert.getStaticSizes(), insert.getStaticStrides());
    }
    return next;
  };
  SmallVector<Value> begins = op.getLowerBound(rewriter);
  SmallVector<Value> ends = op.getUpperBound(rewriter);
  SmallVector<Value> steps = op.getStep(rewriter);
  rewriter.replaceOp(op, createLoops(rewriter, op.getLoc(), begins, ends, steps,
                                     op.getOutputs(), runOne));
  return success();
}

LogicalResult lowerParallel(scf::ParallelOp op, PatternRewriter &rewriter) {
  auto reduce = cast<scf::ReduceOp>(op.getBody()->getTerminator());
  auto runOne = [&](OpBuilder &body, ValueRange counters, ValueRange totals) {
    IRMapping mapping;
    mapping.map(op.getInductionVars(), counters);
    cloneOps(body, *op.getBody(), mapping);
    scf::ValueVector next;
    for (auto [region, total, term] : llvm::zip_equal(
             reduce.getReductions(), totals, reduce.getOperands())) {
      Block &combine = region.front();
      mapping.map(combine.getArgument(0), total);
      mapping.map(combine.getArgument(1), mapping.lookupOrDefault(term));
      cloneOps(body, combine, mapping);
      next.push_back(
          mapping.lookupOrDefault(combine.getTerminator()->getOperand(0)));
    }
    return next;
  };
  rewriter.replaceOp(op, createLoops(rewriter, op.getLoc(), op.getLowerBound(),
                                     op.getUpperBound(), op.getStep(),
                                     op.getInitVals(), runOne));
  return success();
}

LogicalResult inlineRegion(scf::ExecuteRegionOp op, PatternRewriter &rewriter) {
  if (!op.getRegion().hasOneBlock())
    return failure();
  Block &block = op.getRegion().front();
  Operation *yield = block.getTerminator();
  rewriter.inlineBlockBefore(&block, op);
  rewriter.replaceOp(op, yield->getOperands());
  rewriter.eraseOp(yield);
  return success();
}

} // namespace

void populateLoopLowerings(RewritePatternSet &patterns) {
  patterns.add(lowerForall);
  patterns.add(lowerParallel);
  patterns.add(inlineRegion);
}

scf::ValueVector createCountedLoops(OpBuilder &builder, Location loc,
                                    ArrayRef<int64_t> counts,
                                    ValueRange initial, LoopBody body) {
  auto indices = [&](ArrayRef<int64_t> values) {
    return getValueOrCreateConstantIndexOp(
        builder, loc, getAsIndexOpFoldResult(builder.getContext(), values));
  };
  SmallVector<Value> begins = indices(SmallVector<int64_t>(counts.size(), 0));
  SmallVector<Value> steps = indices(SmallVector<int64_t>(counts.size(), 1));
  return createLoops(builder, loc, begins, indices(counts), steps, initial,
                     body);
}

void lowerToHostLoops(RewriterBase &rewriter, linalg::GenericOp kernel) {
  widenForLoops(kernel);
  Location loc = kernel.getLoc();
  auto runOne = [&](OpBuilder &body, ValueRange counters, ValueRange outputs) {
    auto indicesOf = [&](OpOperand &operand) {
      AffineMap map = kernel.getMatchingIndexingMap(&operand);
      SmallVector<Value> indices;
      for (unsigned dim : llvm::seq(map.getNumResults()))
        indices.push_back(affine::AffineApplyOp::create(
            body, loc, map.getSubMap(dim), counters));
      return indices;
    };
    IRMapping mapping;
    SmallVector<Value> tensors(kernel.getInputs());
    llvm::append_range(tensors, outputs);
    for (auto [operand, tensor, element] :
         llvm::zip_equal(kernel->getOpOperands(), tensors,
                         kernel.getBody()->getArguments()))
      mapping.map(element, tensor::ExtractOp::create(body, loc, tensor,
                                                     indicesOf(operand)));
    for (Operation &op : kernel.getBody()->without_terminator())
      if (auto index = dyn_cast<linalg::IndexOp>(op))
        mapping.map(index.getResult(), counters[index.getDim()]);
      else
        body.clone(op, mapping);
    scf::ValueVector next;
    for (auto [operand, output, element] :
         llvm::zip_equal(kernel.getOutputsMutable(), outputs,
                         kernel.getBody()->getTerminator()->getOperands()))
      next.push_back(tensor::InsertOp::create(body, loc,
                                              mapping.lookupOrDefault(element),
                                              output, indicesOf(operand)));
    return next;
  };
  rewriter.setInsertionPoint(kernel);
  rewriter.replaceOp(kernel, createCountedLoops(rewriter, loc,
                                                kernel.getStaticLoopRanges(),
                                                kernel.getOutputs(), runOne));
}

} // namespace mlir::shoal
