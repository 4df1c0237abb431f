/// \file
/// A GPU's primary context, which NCCL and other libraries share.

#ifndef SHOAL_RUNTIME_BACKENDS_CUDA_CONTEXT_H
#define SHOAL_RUNTIME_BACKENDS_CUDA_CONTEXT_H

#include "Runtime/Backends/Cuda/Driver.h"

#include "shoal/Runtime/Buffer.h"

#include <functional>
#include <vector>

namespace shoal::runtime {

/// Fails if there is no such GPU.
CUdevice findDevice(Place place);
/// Returns 80 for sm_80.
int computeCapability(Place place);

/// Keeps the context alive, and owns things in it. They are released in the
/// reverse order, with the context current.
class Context {
public:
  explicit Context(Place place);
  Context(const Context &) = delete;
  Context &operator=(const Context &) = delete;
  ~Context();

  template <typename Handle, typename Result>
  Handle own(Handle handle, const Function<Result(Handle)> &release) {
    releases.emplace_back([handle, &release] { release.unchecked(handle); });
    return handle;
  }

  // The context must be current for these.

  /// Fails, saying what is free, unless the GPU has room for `bytes`.
  void requireRoom(int64_t bytes) const;
  void *allocate(int64_t bytes);
  void *allocatePinned(int64_t bytes);
  /// A stream that does not wait for the null stream. Lower numbers go first.
  CUstream makeStream(int priority);
  CUevent makeEvent();

  const Place place;
  const CUdevice device;
  CUcontext const handle;

private:
  std::vector<std::function<void()>> releases;
};

/// Makes a context current on this thread, and later puts back the earlier one.
class Current {
public:
  explicit Current(const Context &context) noexcept;
  Current(const Current &) = delete;
  Current &operator=(const Current &) = delete;
  ~Current();

private:
  Place earlier;
  bool pushed;
};

/// For messages: " on GPU 2", or nothing.
std::string onCurrentGpu();

constexpr const char *outOfMemoryRemedy =
    "; stop other programs on the GPU, spread the data over more replicas, or "
    "make it smaller (--report shows what needs memory)";

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_BACKENDS_CUDA_CONTEXT_H
