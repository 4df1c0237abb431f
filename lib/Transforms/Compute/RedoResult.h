/// \file
/// Finding the results of a kernel that are not worth storing.

#ifndef SHOAL_LIB_TRANSFORMS_COMPUTE_REDORESULT_H
#define SHOAL_LIB_TRANSFORMS_COMPUTE_REDORESULT_H

#include "Transforms/Utils/Kernels.h"

namespace mlir::shoal {

/// Makes, right after the kernel that defines `result`, a cheap elementwise
/// kernel that computes it again from what other kernels store anyway. Returns
/// null if that would read much more than `result` holds.
linalg::GenericOp redoResult(OpResult result);

} // namespace mlir::shoal

#endif // SHOAL_LIB_TRANSFORMS_COMPUTE_REDORESULT_H
