/// \file
/// Memory for arrays that come and go. What is freed is kept for reuse, because
/// a new buffer costs system calls and page faults.

#ifndef SHOAL_RUNTIME_ARRAY_CACHINGALLOCATOR_H
#define SHOAL_RUNTIME_ARRAY_CACHINGALLOCATOR_H

#include "Runtime/Array/Memory.h"

namespace shoal::runtime {

/// It has any contents, unless it is to be `zeroed`.
std::shared_ptr<Memory> allocateCached(int64_t bytes, const Devices &devices,
                                       bool zeroed = false);
std::shared_ptr<Memory> clone(Memory &memory);

/// The size of all such memory that is in use, over this process's replicas.
int64_t memoryUsed();
/// Frees the memory that waits to be reused.
void emptyCache();

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_ARRAY_CACHINGALLOCATOR_H
