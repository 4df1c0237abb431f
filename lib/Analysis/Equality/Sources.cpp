/// \file
/// Where each value comes from. The analysis follows these edges forwards, and
/// its explanations follow them back.

#include "shoal/Analysis/Equality.h"
#include "shoal/Dialect/Shoal/GradOps.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::shoal {

SmallVector<Value> getControls(Operation *op) {
  if (isa<scf::IfOp, scf::IndexSwitchOp>(op))
    return {op->getOperand(0)};
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return {loop.getConditionOp().getCondition()};
  SmallVector<Value> bounds;
  if (auto loop = dyn_cast<LoopLikeOpInterface>(op))
    for (const auto &part : {loop.getLoopLowerBounds(),
                             loop.getLoopUpperBounds(), loop.getLoopSteps()})
      for (OpFoldResult bound : part.value_or(SmallVector<OpFoldResult>()))
        if (auto value = dyn_cast<Value>(bound))
          bounds.push_back(value);
  return bounds;
}

static Value getYielded(Region &region, unsigned index) {
  return region.front().getTerminator()->getOperand(index);
}

/// For an op of which nothing more is known: all that goes into it, and all
/// that comes out of its regions.
static void useEverything(Operation *op, Sources &sources) {
  llvm::append_range(sources.used, op->getOperands());
  for (Region &region : op->getRegions())
    for (Block &block : region)
      if (block.mightHaveTerminator())
        block.getTerminator()->walk([&](Operation *inner) {
          llvm::append_range(sources.used, inner->getOperands());
        });
}

/// Whether each element of an output is written exactly once.
static bool isWrittenOnce(linalg::LinalgOp kernel, OpOperand *output) {
  return kernel.getMatchingIndexingMap(output).isPermutation();
}

static void findSources(BlockArgument argument, Sources &sources) {
  Operation *op = argument.getOwner()->getParentOp();
  unsigned index = argument.getArgNumber();
  if (isa<func::FuncOp, tensor::GenerateOp, tensor::PadOp>(op))
    return;
  if (auto kernel = dyn_cast<linalg::LinalgOp>(op)) {
    OpOperand *operand = &op->getOpOperand(index);
    sources.copied = {operand->get()};
    if (kernel.isDpsInit(operand) && !isWrittenOnce(kernel, operand))
      sources.copied.push_back(kernel.getMatchingYieldValue(operand)->get());
  } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
    if (argument == loop.getInductionVar())
      sources.used = {loop.getLowerBound(), loop.getStep()};
    else
      sources.copied = {loop.getInitArgs()[index - 1],
                        getYielded(loop.getRegion(), index - 1)};
  } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    if (argument.getOwner() == loop.getBeforeBody())
      sources.copied = {loop.getInits()[index],
                        getYielded(loop.getAfter(), index)};
    else
      sources.copied = {loop.getConditionOp().getArgs()[index]};
  } else if (isa<scf::ForallOp, scf::ParallelOp>(op) &&
             argument.getType().isIndex()) {
    llvm::append_range(sources.used, getControls(op));
  } else {
    useEverything(op, sources);
    // The regions of `scf.reduce` start from its loop's operands.
    if (op->hasTrait<OpTrait::IsTerminator>())
      useEverything(op->getParentOp(), sources);
  }
}

static void findSources(OpResult result, Sources &sources) {
  Operation *op = result.getOwner();
  unsigned index = result.getResultNumber();
  if (auto kernel = dyn_cast<linalg::LinalgOp>(op)) {
    OpOperand *output = kernel.getDpsInitOperand(index);
    sources.copied = {kernel.getMatchingYieldValue(output)->get()};
    if (!isWrittenOnce(kernel, output))
      sources.copied.push_back(output->get());
  } else if (isa<scf::IfOp, scf::IndexSwitchOp>(op)) {
    for (Region &arm : op->getRegions())
      sources.copied.push_back(getYielded(arm, index));
    sources.chooser = op;
  } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
    sources.copied = {loop.getRegionIterArg(index)};
    sources.chooser = op;
  } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    sources.copied = {loop.getConditionOp().getArgs()[index]};
    sources.chooser = op;
  } else if (isa<BarrierOp, CustomGradOp, StopGradientOp>(op)) {
    sources.copied = {op->getOperand(index)};
  } else if (isa<scf::ExecuteRegionOp>(op) && op->getRegion(0).hasOneBlock()) {
    sources.copied = {getYielded(op->getRegion(0), index)};
  } else if (isa<tensor::FromElementsOp, tensor::ConcatOp>(op)) {
    llvm::append_range(sources.copied, op->getOperands());
  } else if (isa<tensor::ExtractOp, tensor::ExtractSliceOp, tensor::SplatOp,
                 tensor::ExpandShapeOp, tensor::CollapseShapeOp,
                 tensor::ReshapeOp, tensor::CastOp>(op)) {
    sources.copied = {op->getOperand(0)};
    llvm::append_range(sources.used, op->getOperands().drop_front());
  } else {
    useEverything(op, sources);
  }
}

Sources::Sources(Value value) {
  if (auto argument = dyn_cast<BlockArgument>(value))
    findSources(argument, *this);
  else
    findSources(cast<OpResult>(value), *this);
}

SmallVector<Value> Sources::getAll() const {
  SmallVector<Value> all(copied.begin(), copied.end());
  all.append(used);
  if (chooser)
    all.append(getControls(chooser));
  return all;
}

} // namespace mlir::shoal
