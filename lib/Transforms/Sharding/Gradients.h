/// \file
/// Moves all-reduces to where an update can start from them.

#ifndef SHOAL_TRANSFORMS_SHARDING_GRADIENTS_H
#define SHOAL_TRANSFORMS_SHARDING_GRADIENTS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::shoal {

/// Transposes before an all-reduce rather than after, so that a gradient's
/// elements are reduced in the order of its weight's.
void transposeBeforeReducing(func::FuncOp function);

/// Where a loop adds up local gradients that are reduced after it, reduces each
/// as it is made, so that only a shard of the total need be kept. This changes
/// the order of the sum.
void reduceBeforeAccumulating(func::FuncOp function);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_SHARDING_GRADIENTS_H
