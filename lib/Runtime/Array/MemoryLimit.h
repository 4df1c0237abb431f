/// \file
/// Refuses a program that cannot fit, before the system kills it for trying.

#ifndef SHOAL_RUNTIME_ARRAY_MEMORYLIMIT_H
#define SHOAL_RUNTIME_ARRAY_MEMORYLIMIT_H

#include "shoal/Runtime/Image.h"

namespace shoal::runtime {

/// Returns the machine's memory in bytes, or what this process's control groups
/// allow if that is less. Those are read from the file system at `root`.
int64_t memoryLimit(const std::string &root = "");

/// Fails if the replicas' buffers and pools need more than `limit` bytes.
void checkMemory(const Manifest &manifest, int64_t limit);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_ARRAY_MEMORYLIMIT_H
