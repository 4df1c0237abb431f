/// \file
/// Separates the kernels from the host program.

#ifndef SHOAL_TARGET_KERNEL_OUTLINE_H
#define SHOAL_TARGET_KERNEL_OUTLINE_H

#include "Kernel.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::shoal {

/// Builds a kernel's work, given its function's arguments. It may reorder the
/// kernel's loops first.
using KernelBuilder =
    function_ref<void(ImplicitLocOpBuilder &, Kernel &, ValueRange)>;

/// Replaces each linalg op but the runtime's matmuls by a `func.call`. The
/// callee is declared in `module` and defined in a new module inside it. Equal
/// kernels share a function, unless `getVariant` tells them apart.
void outlineKernels(ModuleOp module, KernelBuilder buildKernel,
                    function_ref<int64_t(const Kernel &)> getVariant = {});

} // namespace mlir::shoal

#endif // SHOAL_TARGET_KERNEL_OUTLINE_H
