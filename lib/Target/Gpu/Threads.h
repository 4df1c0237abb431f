/// \file
/// A kernel's function on a GPU: which item a thread takes, and how the threads
/// that share one combine their totals.

#ifndef SHOAL_TARGET_GPU_THREADS_H
#define SHOAL_TARGET_GPU_THREADS_H

#include "Schedule.h"

namespace mlir::shoal {

/// Builds the work of one thread. The function's module gets the scratch memory
/// that this needs.
void buildThread(ImplicitLocOpBuilder &b, const Kernel &kernel,
                 const Schedule &schedule, ValueRange arguments);

} // namespace mlir::shoal

#endif // SHOAL_TARGET_GPU_THREADS_H
