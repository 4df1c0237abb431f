#include "Reorder.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::shoal {

void reorder(Block &block, ArrayRef<Operation *> listed) {
  // A listed op has an odd place, and what it needs the even one before.
  DenseMap<Operation *, size_t> places;
  for (auto [index, op] : llvm::enumerate(listed))
    places[op] = 2 * index + 1;
  places[block.getTerminator()] = 2 * listed.size() + 1;

  std::vector<SmallVector<Operation *, 1>> ops(2 * listed.size() + 2);
  for (Operation &op : llvm::reverse(block)) {
    size_t place = places.lookup(&op);
    if (place == 0) {
      place = 2 * listed.size();
      for (Operation *user : op.getUsers())
        place = std::min(
            place, places.lookup(block.findAncestorOpInBlock(*user)) / 2 * 2);
      places[&op] = place;
    }
    ops[place].push_back(&op);
  }
  for (ArrayRef<Operation *> together : ops)
    for (Operation *op : llvm::reverse(together))
      op->moveBefore(&block, block.end());
}

SmallVector<Block *> getHostBlocks(Operation *op) {
  SmallVector<Block *> blocks;
  if (!isa<linalg::LinalgOp>(op))
    for (Region &region : op->getRegions())
      for (Block &block : region)
        if (!block.empty() && block.back().hasTrait<OpTrait::IsTerminator>())
          blocks.push_back(&block);
  return blocks;
}

} // namespace mlir::shoal
