/// \file
/// Decides which updates are sharded, and says why the others are not.

#ifndef SHOAL_TRANSFORMS_SHARDING_SELECTION_H
#define SHOAL_TRANSFORMS_SHARDING_SELECTION_H

#include "Chunking.h"

namespace mlir::shoal {

/// Keeps the updates that gain from the stage that the user asked for, and at
/// stage 3 adds frozen weights. Other state gets a remark.
void keepShardable(func::FuncOp function, std::vector<Update> &updates,
                   int64_t stage, Equality &equality);

/// Keeps the updates for which stage 1 changes no result, and sends no more.
void keepHarmless(func::FuncOp function, std::vector<Update> &updates);

/// Keeps the chunks of each kind of update that is clearly faster at stage 1.
void keepFaster(func::FuncOp function, std::vector<Chunk> &chunks,
                const CostModel &costs);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_SHARDING_SELECTION_H
