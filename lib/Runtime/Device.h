/// \file
/// What a replica computes on.

#ifndef SHOAL_RUNTIME_DEVICE_H
#define SHOAL_RUNTIME_DEVICE_H

#include "shoal/Runtime/Abi.h"

#include <memory>
#include <vector>

namespace shoal::runtime {

/// Each replica has its own, and uses it from one thread at a time.
class Device {
public:
  virtual ~Device() = default;

  /// Prepare the calling thread for a job's steps, and put it back as it was.
  virtual void attach() = 0;
  virtual void detach() noexcept = 0;

  /// The memory of a step's temporaries.
  virtual void *pool() = 0;
  /// What a user's function queues its work on, or null if it runs at once.
  virtual void *stream() = 0;
  virtual void matmul(const ShoalMatmul &matmul, const void *a, const void *b,
                      void *c) = 0;
};

/// Returns a device for each replica. Fails if the pools do not fit in memory.
std::vector<std::unique_ptr<Device>> createCpuDevices(int64_t replicas,
                                                      int64_t poolBytes);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_DEVICE_H
