/// \file
/// Which chunks are gathered when, given the whole step's reads.

#ifndef SHOAL_TRANSFORMS_SHARDING_CACHE_H
#define SHOAL_TRANSFORMS_SHARDING_CACHE_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/SmallVector.h"

namespace mlir::shoal {

/// A chunk is gathered before step `from`, and released after step `to`.
struct Stay {
  unsigned chunk;
  size_t from, to;
};

/// `steps` lists the different chunks that each step reads, at most `blocks`.
/// Evicting the chunk that is needed furthest ahead gives the fewest stays
/// (Belady's rule). To `prefetch` adds none: a gather starts as the one before
/// it is first needed, or as soon after as its block is free.
SmallVector<Stay> planStays(ArrayRef<SmallVector<unsigned>> steps,
                            size_t blocks, bool prefetch);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_SHARDING_CACHE_H
