/// \file
/// The `nccl` calls that do a collective.

#ifndef SHOAL_CONVERSION_SHOALTONCCL_CALLS_H
#define SHOAL_CONVERSION_SHOALTONCCL_CALLS_H

#include "GlobalCache.h"

namespace mlir::shoal {

/// Builds blocking calls that put the result of `op` in `output`. Both buffers
/// are contiguous, and they are the same only if NCCL allows that for the op.
/// `root` is null for an op that has none.
void buildCalls(BufferBuilder &builder, GlobalCache &globals, Collective op,
                Value input, Value output, Value root);

} // namespace mlir::shoal

#endif // SHOAL_CONVERSION_SHOALTONCCL_CALLS_H
