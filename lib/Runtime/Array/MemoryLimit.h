/// \file
/// Refuses a program that cannot fit, before the system kills it for trying.

#ifndef SHOAL_RUNTIME_ARRAY_MEMORYLIMIT_H
#define SHOAL_RUNTIME_ARRAY_MEMORYLIMIT_H

#include "Support/Host.h"
#include "shoal/Runtime/Image.h"

namespace shoal::runtime {

/// Fails if the replicas' buffers and pools need more than `limit` bytes.
void checkMemory(const Manifest &manifest, int64_t limit);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_ARRAY_MEMORYLIMIT_H
