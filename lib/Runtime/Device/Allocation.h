/// \file
/// Memory that `allocatedBytes` counts.

#ifndef SHOAL_RUNTIME_DEVICE_ALLOCATION_H
#define SHOAL_RUNTIME_DEVICE_ALLOCATION_H

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

namespace shoal::runtime {

using Allocation = std::shared_ptr<std::byte>;

/// Counts `bytes` until the last copy of the result goes and calls `release`.
Allocation track(void *data, int64_t bytes, std::function<void()> release);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_DEVICE_ALLOCATION_H
