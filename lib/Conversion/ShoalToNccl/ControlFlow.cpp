/// \file
/// Blocks, loops and branches on buffers. The tensors that they pass on live in
/// slots, so the ops that are built carry only scalars.

#include "Bufferizer.h"
#include "ParallelCopy.h"

namespace mlir::shoal {

static SmallVector<Value> getTensors(ValueRange values) {
  return llvm::filter_to_vector(values, isTensor);
}

static SmallVector<Value> getScalars(ValueRange values) {
  return llvm::filter_to_vector(values, std::not_fn(isTensor));
}

void Bufferizer::assign(ValueRange buffers, ValueRange tensors) {
  SmallVector<Move> moves;
  for (auto [buffer, tensor] : llvm::zip_equal(buffers, tensors))
    if (!getOwner(tensor).getDefiningOp<tensor::EmptyOp>())
      moves.push_back({get(tensor), buffer});
  copyInParallel(builder, std::move(moves));
}

void Bufferizer::bind(ValueRange buffers, ValueRange tensors) {
  for (auto [buffer, tensor] : llvm::zip_equal(buffers, tensors)) {
    // A buffer that begins as a constant is named after what is then put in it.
    if (Operation *alloc = buffer.getDefiningOp();
        alloc && isa<UnknownLoc>(alloc->getLoc()))
      alloc->setLoc(tensor.getLoc());
    placement.hold(buffer, tensor);
    mapping.map(tensor,
                builder.viewAs(buffer, cast<ShapedType>(tensor.getType())));
  }
}

Operation *Bufferizer::rebuild(Operation *op) {
  SmallVector<Value> results = getScalars(op->getResults());
  Operation *copy = builder.insert(Operation::create(
      op->getLoc(), op->getName(), ValueRange(results).getTypes(),
      get(getScalars(op->getOperands())), op->getDiscardableAttrDictionary(),
      op->getPropertiesStorage(), BlockRange(), op->getNumRegions()));
  mapping.map(results, copy->getResults());
  return copy;
}

LogicalResult Bufferizer::convertOps(Block &block, ValueRange resultSlots) {
  for (Operation &op : block.without_terminator())
    if (failed(convert(op)))
      return failure();
  builder.setLoc(block.getTerminator()->getLoc());
  assign(resultSlots, getTensors(block.getTerminator()->getOperands()));
  return success();
}

LogicalResult Bufferizer::convertBody(Block &from, Block &to,
                                      ValueRange results) {
  builder.setInsertionPointToEnd(&to);
  DenseSet<Value> written(results.begin(), results.end());
  for (auto [tensor, buffer] :
       llvm::zip_first(from.getArguments(), to.getArguments())) {
    mapping.map(tensor, buffer);
    if (written.contains(buffer))
      placement.hold(buffer, tensor);
  }
  Placement::Scope scope(placement, from, from.getTerminator()->getOperands(),
                         results);
  return convertOps(from, results);
}

LogicalResult Bufferizer::convertRegion(Region &from, Region &to,
                                        ValueRange argumentSlots,
                                        ValueRange resultSlots) {
  if (from.empty())
    return success();
  Block &old = from.front();
  OpBuilder::InsertionGuard guard(builder);
  Block *block = builder.createBlock(&to);
  for (Value scalar : getScalars(old.getArguments()))
    mapping.map(scalar, block->addArgument(scalar.getType(), scalar.getLoc()));

  Placement::Scope scope(placement, old,
                         getTensors(old.getTerminator()->getOperands()),
                         resultSlots);
  bind(argumentSlots, getTensors(old.getArguments()));
  if (failed(convertOps(old, resultSlots)))
    return failure();
  rebuild(old.getTerminator());
  return success();
}

LogicalResult Bufferizer::convertFor(scf::ForOp loop) {
  SmallVector<Value> results = getTensors(loop.getResults());
  SmallVector<Value> slots = placement.choose(loop, results);
  assign(slots, getTensors(loop.getInitArgs()));
  if (failed(convertRegion(loop.getRegion(), rebuild(loop)->getRegion(0), slots,
                           slots)))
    return failure();
  bind(slots, results);
  return success();
}

LogicalResult Bufferizer::convertWhile(scf::WhileOp loop) {
  SmallVector<Value> arguments = getTensors(loop.getBeforeArguments());
  SmallVector<Value> before = placement.choose(loop, arguments);
  assign(before, getTensors(loop.getInits()));
  // The initial values are of no use from here on, even in the first iteration.
  for (Value slot : before)
    placement.hold(slot, nullptr);

  SmallVector<Value> results = getTensors(loop.getResults());
  auto after = llvm::map_to_vector(results, [&](Value result) {
    Value argument =
        getForwarded(loop, cast<OpResult>(result).getResultNumber());
    return argument
               ? before[llvm::find(arguments, argument) - arguments.begin()]
               : builder.allocate(cast<ShapedType>(result.getType()));
  });

  Operation *copy = rebuild(loop);
  if (failed(
          convertRegion(loop.getBefore(), copy->getRegion(0), before, after)) ||
      failed(convertRegion(loop.getAfter(), copy->getRegion(1), after, before)))
    return failure();
  bind(after, results);
  return success();
}

LogicalResult Bufferizer::convertBranch(Operation *op) {
  SmallVector<Value> results = getTensors(op->getResults());
  SmallVector<Value> slots = placement.choose(op, results);
  for (auto [from, to] :
       llvm::zip_equal(op->getRegions(), rebuild(op)->getRegions()))
    if (failed(convertRegion(from, to, {}, slots)))
      return failure();
  bind(slots, results);
  return success();
}

} // namespace mlir::shoal
