/// \file
/// Stands in for `Cuda/` and `Nccl/` in a build without their headers.

#include "Runtime/Device/Gpu.h"

#include "shoal/Runtime/Error.h"

// The parameters are those of the real functions.
// NOLINTBEGIN(performance-unnecessary-value-param)
namespace shoal::runtime {

[[noreturn]] static void failWithoutCuda() {
  fail(
      "this build of Shoal has no 'nccl' back end; install the CUDA 13 toolkit "
      "with cuBLAS and NCCL 2.28 or later, set CUDA_HOME, and build it again");
}

std::vector<Place> placeOnGpus(int64_t, const SessionOptions &) {
  failWithoutCuda();
}
std::shared_ptr<Backend> createNcclBackend(const Manifest &, Code,
                                           std::span<const Place>,
                                           const SessionOptions &, Monitor &) {
  failWithoutCuda();
}
Allocation allocateOnGpu(int64_t, Place) { failWithoutCuda(); }
Allocation allocatePinned(int64_t, Place) { failWithoutCuda(); }
std::shared_ptr<void> adoptOnGpu(std::shared_ptr<void>, Place) {
  failWithoutCuda();
}
void copyWithGpu(void *, Place, const void *, Place, int64_t) {
  failWithoutCuda();
}

} // namespace shoal::runtime
// NOLINTEND(performance-unnecessary-value-param)
