/// \file
/// Puts the ops of a block in a chosen order.

#ifndef SHOAL_TRANSFORMS_SCHEDULE_REORDER_H
#define SHOAL_TRANSFORMS_SCHEDULE_REORDER_H

#include "mlir/IR/Block.h"

namespace mlir::shoal {

/// Puts `listed` in that order, and every other op right before its first user.
void reorder(Block &block, ArrayRef<Operation *> listed);

/// The blocks of `op` that the host runs, which leaves out a kernel's body.
SmallVector<Block *> getHostBlocks(Operation *op);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_SCHEDULE_REORDER_H
