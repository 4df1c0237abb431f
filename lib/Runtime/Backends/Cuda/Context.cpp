#include "Runtime/Backends/Cuda/Context.h"

#include "shoal/Runtime/Error.h"

#include <bit>
#include <ranges>
#include <utility>

namespace shoal::runtime {

static thread_local Place currentPlace;

CUdevice findDevice(Place place) {
  int count = 0;
  driver().cuDeviceGetCount(&count);
  if (place.gpu < 0 || place.gpu >= count)
    fail("expected a GPU from 0 to ", count - 1, ", but found ", place.gpu,
         "; nvidia-smi lists them, and CUDA_VISIBLE_DEVICES may hide some");
  CUdevice device = 0;
  driver().cuDeviceGet(&device, place.gpu);
  return device;
}

int computeCapability(Place place) {
  CUdevice device = findDevice(place);
  int major = 0, minor = 0;
  driver().cuDeviceGetAttribute(
      &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  driver().cuDeviceGetAttribute(
      &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  return major * 10 + minor;
}

static CUcontext retain(CUdevice device) {
  CUcontext context = nullptr;
  driver().cuDevicePrimaryCtxRetain(&context, device);
  return context;
}

Context::Context(Place place)
    : place(place), device(findDevice(place)), handle(retain(device)) {}

Context::~Context() {
  {
    Current current(*this);
    for (const std::function<void()> &release : std::views::reverse(releases))
      release();
  }
  driver().cuDevicePrimaryCtxRelease.unchecked(device);
}

void Context::requireRoom(int64_t bytes) const {
  size_t free = 0, total = 0;
  driver().cuMemGetInfo(&free, &total);
  if (std::cmp_greater(bytes, free))
    fail("out of memory on GPU ", place.gpu, ": expected room for ", bytes,
         " bytes, but only ", free, " of its ", total, " are free",
         outOfMemoryRemedy);
}

void *Context::allocate(int64_t bytes) {
  const Driver &cuda = driver();
  CUdeviceptr address = 0;
  // An empty buffer has an address too.
  CUresult result =
      cuda.cuMemAlloc.unchecked(&address, std::max<int64_t>(bytes, 1));
  if (result == CUDA_ERROR_OUT_OF_MEMORY)
    requireRoom(bytes);
  check(result, cuda.cuMemAlloc.name);
  return std::bit_cast<void *>(own(address, cuda.cuMemFree));
}

void *Context::allocatePinned(int64_t bytes) {
  void *address = nullptr;
  driver().cuMemHostAlloc(&address, std::max<int64_t>(bytes, 1),
                          CU_MEMHOSTALLOC_PORTABLE);
  return own(address, driver().cuMemFreeHost);
}

CUstream Context::makeStream(int priority) {
  CUstream stream = nullptr;
  driver().cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING,
                                      priority);
  return own(stream, driver().cuStreamDestroy);
}

CUevent Context::makeEvent() {
  CUevent event = nullptr;
  driver().cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
  return own(event, driver().cuEventDestroy);
}

// If the push fails, so does the next call, which reports it.
Current::Current(const Context &context) noexcept
    : earlier(std::exchange(currentPlace, context.place)),
      pushed(driver().cuCtxPushCurrent.unchecked(context.handle) ==
             CUDA_SUCCESS) {}

Current::~Current() {
  CUcontext popped = nullptr;
  if (pushed)
    driver().cuCtxPopCurrent.unchecked(&popped);
  currentPlace = earlier;
}

std::string onCurrentGpu() {
  return currentPlace.isHost() ? "" : concat(" on GPU ", currentPlace.gpu);
}

} // namespace shoal::runtime
