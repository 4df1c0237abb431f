/// \file
/// NVIDIA's library of math functions, which comes as LLVM bitcode.

#ifndef SHOAL_TARGET_GPU_LIBDEVICE_H
#define SHOAL_TARGET_GPU_LIBDEVICE_H

#include "llvm/IR/Module.h"
#include "llvm/Support/Error.h"

namespace mlir::shoal {

/// Adds to `kernels` the functions of libdevice that it declares. The error
/// says how to provide the library.
llvm::Error linkLibdevice(llvm::Module &kernels);

} // namespace mlir::shoal

#endif // SHOAL_TARGET_GPU_LIBDEVICE_H
