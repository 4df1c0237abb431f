/// \file
/// All that the rest of the runtime asks of `Cuda/` and `Nccl/`. In a build
/// without them, each function fails and says so.

#ifndef SHOAL_RUNTIME_DEVICE_GPU_H
#define SHOAL_RUNTIME_DEVICE_GPU_H

#include "Runtime/Device/Allocation.h"
#include "Runtime/Device/Backend.h"

namespace shoal::runtime {

std::vector<Place> placeOnGpus(int64_t replicas, const SessionOptions &options);

std::shared_ptr<Backend> createNcclBackend(const Manifest &manifest, Code code,
                                           std::span<const Place> places,
                                           const SessionOptions &options,
                                           Monitor &monitor);

/// These do the work of `Buffer`.
Allocation allocateOnGpu(int64_t bytes, Place place);
Allocation allocatePinned(int64_t bytes, Place near);
std::shared_ptr<void> adoptOnGpu(std::shared_ptr<void> owner, Place place);
void copyWithGpu(void *to, Place toPlace, const void *from, Place fromPlace,
                 int64_t bytes);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_DEVICE_GPU_H
