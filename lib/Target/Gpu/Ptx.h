/// \file
/// From the LLVM and NVVM dialects to PTX.

#ifndef SHOAL_TARGET_GPU_PTX_H
#define SHOAL_TARGET_GPU_PTX_H

#include "shoal/Target/Emit.h"

namespace mlir::shoal {

/// Returns PTX that calls nothing outside itself, or reports an error.
FailureOr<std::string> compilePtx(ModuleOp kernels, const Gpu &gpu);

} // namespace mlir::shoal

#endif // SHOAL_TARGET_GPU_PTX_H
