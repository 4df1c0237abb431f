/// \file
/// Assigns several buffers at once.

#ifndef SHOAL_CONVERSION_SHOALTONCCL_PARALLELCOPY_H
#define SHOAL_CONVERSION_SHOALTONCCL_PARALLELCOPY_H

#include "shoal/Dialect/Shoal/BufferBuilder.h"

namespace mlir::shoal {

/// `to` is a whole allocation or argument of the size of `from`.
struct Move {
  Value from, to;
};

/// Copies as if every source were read before any destination is written. A
/// value that is in place costs nothing, and a cycle costs one temporary.
void copyInParallel(BufferBuilder &builder, SmallVector<Move> moves);

} // namespace mlir::shoal

#endif // SHOAL_CONVERSION_SHOALTONCCL_PARALLELCOPY_H
