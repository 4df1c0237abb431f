#include "shoal/Analysis/BufferRange.h"
#include "shoal/Dialect/Shoal/BufferBuilder.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

namespace mlir::shoal {

BufferRange BufferRange::of(Value buffer) {
  int64_t size = getExtentBytes(cast<MemRefType>(buffer.getType()));
  Operation *view = buffer.getDefiningOp();
  if (!isa_and_present<ViewOp, memref::ViewOp>(view))
    return {buffer, 0, size};

  // Both kinds of view have a source and then an offset in bytes.
  BufferRange range = of(view->getOperand(0));
  std::optional<int64_t> offset = getConstantIntValue(view->getOperand(1));
  if (range.exact && offset)
    return {range.root, range.begin + *offset, range.begin + *offset + size};
  range.exact = false;
  return range;
}

SmallVector<OpOperand *> getUsesThroughViews(Value buffer) {
  SmallVector<OpOperand *> uses;
  for (OpOperand &use : buffer.getUses()) {
    if (auto view = dyn_cast<ViewOp>(use.getOwner()))
      uses.append(getUsesThroughViews(view));
    else
      uses.push_back(&use);
  }
  return uses;
}

Value getFilledTemporary(Value buffer) {
  BufferRange range = BufferRange::of(buffer);
  bool fills = range.root.getDefiningOp<memref::AllocOp>() &&
               range.isSame(BufferRange::of(range.root)) &&
               isContiguous(getMemRefType(buffer));
  return fills ? range.root : nullptr;
}

void placeInside(Value temporary, Value whole, int64_t bytes) {
  // A buffer lives from its first use, so allocating it early costs nothing.
  Block *block = temporary.getParentBlock();
  if (Operation *alloc = whole.getDefiningOp();
      alloc && alloc->getBlock() == block)
    alloc->moveBefore(block, block->begin());
  BufferBuilder builder(temporary.getLoc(), temporary.getDefiningOp());
  temporary.replaceAllUsesWith(
      builder.view(whole, getMemRefType(temporary), builder.index(bytes)));
}

SmallVector<Access> getAccesses(Operation *op) {
  SmallVector<Access> accesses;
  op->walk([&](MemoryEffectOpInterface user) {
    SmallVector<MemoryEffects::EffectInstance> effects;
    user.getEffects(effects);
    for (const MemoryEffects::EffectInstance &effect : effects) {
      Value buffer = effect.getValue();
      if (buffer && isa<MemRefType>(buffer.getType()) &&
          isa<MemoryEffects::Read, MemoryEffects::Write>(effect.getEffect()))
        accesses.push_back({user, BufferRange::of(buffer),
                            isa<MemoryEffects::Write>(effect.getEffect())});
    }
  });
  return accesses;
}

std::optional<std::pair<Access, Access>> findConflict(ArrayRef<Access> earlier,
                                                      ArrayRef<Access> later) {
  for (const Access &first : earlier)
    for (const Access &second : later)
      if ((first.writes || second.writes) &&
          first.range.mayOverlap(second.range))
        return std::pair(first, second);
  return std::nullopt;
}

} // namespace mlir::shoal
