/// \file
/// Which loops of a kernel may be given to different threads.

#ifndef SHOAL_TARGET_KERNEL_SEPARATION_H
#define SHOAL_TARGET_KERNEL_SEPARATION_H

#include "Kernel.h"

namespace mlir::shoal {

/// Whether iterations that differ in `loop`, which is one of the kernel's own,
/// never meet in `output`.
bool separates(const Kernel &kernel, const LoopNest::Loop &loop,
               unsigned output);

} // namespace mlir::shoal

#endif // SHOAL_TARGET_KERNEL_SEPARATION_H
