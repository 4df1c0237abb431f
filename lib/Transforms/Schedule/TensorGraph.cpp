#include "TensorGraph.h"
#include "Steps.h"
#include "shoal/Analysis/TensorLifetimes.h"
#include "shoal/Dialect/Shoal/Pinned.h"
#include "shoal/Dialect/Shoal/Shoal.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::shoal {

static bool isTensor(Value value) { return isa<TensorType>(value.getType()); }

static bool isElementwise(Operation *op) {
  auto kernel = dyn_cast<linalg::GenericOp>(op);
  return kernel && kernel.getNumReductionLoops() == 0;
}

/// Whether `op` touches no memory.
static bool isWeightless(Operation *op) {
  return isReshape(op) ||
         isa<tensor::ExtractSliceOp, tensor::EmptyOp, arith::ConstantOp>(op) ||
         (op->getNumRegions() == 0 && isMemoryEffectFree(op) &&
          llvm::none_of(op->getOperands(), isTensor) &&
          llvm::none_of(op->getResults(), isTensor));
}

/// The one op that uses the results of `op`, if it is in the same block.
static Operation *getOnlyUser(Operation *op) {
  if (op->use_empty() || !llvm::all_equal(op->getUsers()))
    return nullptr;
  Operation *user = *op->user_begin();
  return user->getBlock() == op->getBlock() &&
                 !user->hasTrait<OpTrait::IsTerminator>()
             ? user
             : nullptr;
}

/// Whether `op` only sets the value that its user starts from or is padded by.
static bool isStartingValue(Operation *op) {
  auto kernel = dyn_cast<linalg::GenericOp>(op);
  if (!kernel || !op->hasOneUse() || !getOnlyUser(op))
    return false;
  OpOperand &use = *op->use_begin();
  auto update = dyn_cast<DestinationStyleOpInterface>(use.getOwner());
  return isElementwise(op) && kernel.getBody()->getOperations().size() == 1 &&
         (kernel.getInputs().empty() || (update && update.isDpsInit(&use)));
}

/// The ops from `op` to the elementwise kernel that alone reads it, if it is a
/// collective that keeps no larger temporary alive by waiting for that kernel.
static SmallVector<Operation *> getPathToKernel(Operation *op) {
  auto call = dyn_cast<Collective>(op);
  if (!call || isPinned(op) ||
      (!isa<BlockArgument>(getOwner(call.getInput())) &&
       getBytes(call.getInput().getType()) >
           getBytes(call.getResult().getType())))
    return {};
  SmallVector<Operation *> path = {op, getOnlyUser(op)};
  while (isReshape(path.back()))
    path.push_back(getOnlyUser(path.back()));
  if (!path.back() || !isElementwise(path.back()))
    return {};
  return path;
}

void TensorGraph::formNodes() {
  DenseMap<Operation *, Operation *> follows;
  for (Operation &op : block) {
    SmallVector<Operation *> path = getPathToKernel(&op);
    if (isStartingValue(&op))
      path = {&op, getOnlyUser(&op)};
    for (size_t link = 1; link < path.size(); ++link)
      follows[path[link - 1]] = path[link];
  }
  for (Operation &op : block.without_terminator())
    if (!follows.contains(&op)) {
      nodeOf[&op] = std::ssize(nodes);
      nodes.emplace_back().pinned = isPinned(&op);
    }
  for (Operation &op : llvm::reverse(block))
    if (Operation *user = follows.lookup(&op))
      nodeOf.insert({&op, nodeOf.at(user)});
  for (Operation &op : block.without_terminator())
    if (!isWeightless(&op))
      nodes[nodeOf.at(&op)].ops.push_back(&op);
}

void TensorGraph::addRead(int node, Value owner) {
  auto maker = nodeOf.find(owner.getDefiningOp());
  if (maker != nodeOf.end() && maker->second == node)
    return;
  auto [entry, isNew] = tensorOf.try_emplace(owner, tensors.size());
  if (isNew) {
    Tensor &tensor = tensors.emplace_back();
    auto type = cast<ShapedType>(owner.getType());
    if (maker != nodeOf.end() && !isWeightless(maker->first)) {
      tensor.maker = maker->second;
      // Single numbers are free, so that none holds up a large update.
      if (!passed.contains(owner) && type.hasStaticShape() &&
          type.getNumElements() > 1)
        tensor.bytes = getBytes(type);
      nodes[maker->second].makesBytes += tensor.bytes;
    }
  }
  nodes[node].reads.push_back(entry->second);
}

void TensorGraph::connect(Operation *op) {
  int node = nodeOf.at(op);
  op->walk([&](Operation *user) {
    for (Value operand : user->getOperands()) {
      if (auto maker = nodeOf.find(operand.getDefiningOp());
          maker != nodeOf.end() && maker->second != node) {
        nodes[maker->second].users.push_back(node);
        ++nodes[node].waitsFor;
      }
      if (isTensor(operand) && !isWeightless(user))
        if (Value owner = getOwner(operand); owner.getParentBlock() == &block)
          addRead(node, owner);
    }
  });
}

/// Goes back through calls and elementwise kernels, along the largest tensors
/// that nothing else reads.
int TensorGraph::findStartOfWork(int node) const {
  constexpr int longest = 8;
  for (int length = 0; length < longest; ++length) {
    Operation *op = nodes[node].ops.back();
    const Tensor *largest = nullptr;
    for (int index : nodes[node].reads)
      if (const Tensor &tensor = tensors[index];
          tensor.readers.size() == 1 &&
          tensor.bytes > (largest ? largest->bytes : 0))
        largest = &tensor;
    if (!largest || !(isa<Collective>(op) || isElementwise(op)))
      break;
    node = largest->maker.value_or(node);
  }
  return node;
}

void TensorGraph::protectState(Value old, Value next) {
  if (!isTensor(old) || !tensorOf.contains(old))
    return;
  auto maker = nodeOf.find(getOwner(next).getDefiningOp());
  if (maker == nodeOf.end() || isWeightless(maker->first))
    return;
  int writer = maker->second, start = findStartOfWork(writer);
  for (int reader : tensors[tensorOf.at(old)].readers) {
    if (reader == writer)
      continue;
    nodes[reader].overwriters.push_back(writer);
    ++nodes[writer].defersTo;
    if (reader != start)
      nodes[start].yieldsTo.push_back(reader);
  }
}

TensorGraph::TensorGraph(Block &block) : block(block) {
  OperandRange results = block.getTerminator()->getOperands();
  for (Value result : llvm::make_filter_range(results, isTensor))
    passed.insert(getOwner(result));
  formNodes();
  std::optional<int> lastEffect;
  for (Operation &op : block.without_terminator()) {
    connect(&op);
    bool hasEffects = hasOutsideEffects(&op);
    if (lastEffect && (hasEffects || mayNotEnd(&op))) {
      nodes[*lastEffect].users.push_back(nodeOf.at(&op));
      ++nodes[nodeOf.at(&op)].waitsFor;
    }
    if (hasEffects)
      lastEffect = nodeOf.at(&op);
  }
  for (auto [index, node] : llvm::enumerate(nodes)) {
    llvm::sort(node.reads);
    node.reads.erase(llvm::unique(node.reads), node.reads.end());
    for (int read : node.reads) {
      tensors[read].readers.push_back(index);
      ++tensors[read].unread;
    }
  }

  if (auto loop = dyn_cast<scf::ForOp>(block.getParentOp()))
    for (auto [old, next] : llvm::zip_equal(loop.getRegionIterArgs(), results))
      protectState(old, next);
  if (auto function = dyn_cast<func::FuncOp>(block.getParentOp());
      function && function.getBody().hasOneBlock())
    for (BlockArgument old : block.getArguments())
      if (auto next = function.getArgAttrOfType<IntegerAttr>(old.getArgNumber(),
                                                             nextAttrName))
        protectState(old, results[next.getInt()]);
}

} // namespace mlir::shoal
