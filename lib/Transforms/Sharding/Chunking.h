/// \file
/// Decides which updates share a chunk.

#ifndef SHOAL_TRANSFORMS_SHARDING_CHUNKING_H
#define SHOAL_TRANSFORMS_SHARDING_CHUNKING_H

#include "Updates.h"

#include "shoal/Analysis/CostModel.h"

namespace mlir::shoal {

/// Like updates that are done as one. Each of their parts lies in a flat tensor
/// of its own, all with this one layout.
struct Chunk {
  /// The elements of the updates, which come before the padding.
  int64_t countUsed() const;
  const Update &getModel() const { return *updates.front(); }

  SmallVector<const Update *> updates;
  /// Whether it stays gathered, at stage 3, rather than take a shared block.
  bool isPrivate = false;
};

/// Packs updates with one key in the order in which their weights are first
/// read. With `bytes` of 0, it takes the size that the cost model likes best.
std::vector<Chunk> packChunks(func::FuncOp function, ArrayRef<Update> updates,
                              int64_t stage, int64_t bytes,
                              const CostModel &costs);

/// The predicted times of the chunk's reductions and update.
struct Times {
  double wholeUs = 0, shardedUs = 0;
};
Times predictStageOne(const Chunk &chunk, int64_t members,
                      const CostModel &costs);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_SHARDING_CHUNKING_H
