/// \file
/// A build without CUDA has only this file of the back end.

#include "Runtime/Backends/Cuda/CudaPlatform.h"

namespace shoal::runtime {

#ifdef SHOAL_WITH_CUDA
static const CudaPlatform cuda;
static constexpr const Platform *platform = &cuda;
#else
static constexpr const Platform *platform = nullptr;
#endif

SHOAL_REGISTER_BACKEND(
        .name = "nccl", .target = "a100", .usesGpus = true,
        .processes = ProcessModel::Optional, .implementation = platform,
        .remedy = "install the CUDA 13 toolkit with cuBLAS and NCCL 2.28 or "
                  "later, set CUDA_HOME, and build it again")

} // namespace shoal::runtime
