/// \file
/// Finds the weights that a step only reads.

#ifndef SHOAL_TRANSFORMS_SHARDING_FROZEN_H
#define SHOAL_TRANSFORMS_SHARDING_FROZEN_H

#include "Updates.h"

namespace mlir::shoal {

/// Adds an update with no work for each large shared argument that is not
/// state. If the step has gradients, it is sharded as one of them is. Returns
/// those that it leaves out because they flow elementwise into a plain result:
/// they are inputs, or state that is not annotated so.
SmallVector<Value> addFrozenWeights(func::FuncOp function,
                                    std::vector<Update> &updates,
                                    Equality &equality);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_SHARDING_FROZEN_H
