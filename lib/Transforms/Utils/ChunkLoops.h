/// \file
/// The pieces from which loops over chunks are built.

#ifndef SHOAL_TRANSFORMS_UTILS_CHUNKLOOPS_H
#define SHOAL_TRANSFORMS_UTILS_CHUNKLOOPS_H

#include "shoal/Dialect/Nccl/Nccl.h"
#include "shoal/Dialect/Shoal/BufferBuilder.h"

namespace mlir::shoal {

/// Elements [first, first + count) of every block of a call.
struct ChunkRange {
  Value first;
  int64_t count;
};

/// Calls `body` to build the work on each chunk of `step` out of `total`: once
/// for a loop over the whole ones, and once for what is left.
void forEachChunk(BufferBuilder &builder, int64_t total, int64_t step,
                  function_ref<void(ChunkRange)> body);

/// The largest count with which the larger buffer of `call`, over `ranks`
/// members, is within `limit` bytes. A block keeps at least 16 bytes.
int64_t getChunkCount(nccl::Call call, int64_t ranks, int64_t limit);

/// Makes a blocking `call` cover only `chunk`. A buffer that is given holds
/// just the chunk, and takes the place of the call's own.
void narrow(nccl::Call call, int64_t ranks, ChunkRange chunk,
            Value send = nullptr, Value recv = nullptr);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_UTILS_CHUNKLOOPS_H
