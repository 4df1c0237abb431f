/// \file
/// Buffers on GPUs. They work on the null stream, which no session uses.

#include "Runtime/Backends/Cuda/Context.h"
#include "Runtime/Backends/Cuda/CudaPlatform.h"
#include "Runtime/Backends/Cuda/GpuLock.h"

#include <cstring>

namespace shoal::runtime {

/// The memory goes with its context.
static Allocation trackIn(std::unique_ptr<Context> context, void *data,
                          int64_t bytes) {
  return track(data, bytes,
               [owner = GpuLock::makeShared(std::move(context))] {});
}

Allocation CudaPlatform::allocate(int64_t bytes, Place place) const {
  GpuLock lock;
  auto context = std::make_unique<Context>(place);
  Current current(*context);
  void *data = context->allocate(bytes);
  driver().cuMemsetD8Async(onDevice(data), 0, bytes, nullptr);
  driver().cuStreamSynchronize(nullptr);
  return trackIn(std::move(context), data, bytes);
}

Allocation CudaPlatform::allocatePinned(int64_t bytes, Place near) const {
  GpuLock lock;
  auto context = std::make_unique<Context>(near);
  Current current(*context);
  void *data = std::memset(context->allocatePinned(bytes), 0, bytes);
  return trackIn(std::move(context), data, bytes);
}

std::shared_ptr<void> CudaPlatform::adopt(std::shared_ptr<void> owner,
                                          Place place) const {
  GpuLock lock;
  Context context(place);
  Current current(context);
  driver().cuCtxSynchronize();
  // The owner may free the memory, so it too must go between jobs.
  return GpuLock::makeShared(
      std::make_unique<std::shared_ptr<void>>(std::move(owner)));
}

void CudaPlatform::copy(void *to, Place toPlace, const void *from,
                        Place fromPlace, int64_t bytes) const {
  GpuLock lock;
  const Driver &cuda = driver();
  Context context(toPlace.isHost() ? fromPlace : toPlace);
  Current current(context);
  if (toPlace.isHost())
    cuda.cuMemcpyDtoHAsync(to, onDevice(from), bytes, nullptr);
  else if (fromPlace.isHost())
    cuda.cuMemcpyHtoDAsync(onDevice(to), from, bytes, nullptr);
  else if (fromPlace == toPlace)
    cuda.cuMemcpyDtoDAsync(onDevice(to), onDevice(from), bytes, nullptr);
  else
    cuda.cuMemcpyPeer(onDevice(to), context.handle, onDevice(from),
                      Context(fromPlace).handle, bytes);
  cuda.cuStreamSynchronize(nullptr);
}

} // namespace shoal::runtime
