/// \file
/// The rewrites that clear the way for merging kernels.

#ifndef SHOAL_LIB_TRANSFORMS_COMPUTE_SIMPLIFYKERNELS_H
#define SHOAL_LIB_TRANSFORMS_COMPUTE_SIMPLIFYKERNELS_H

#include "Transforms/Utils/Kernels.h"

namespace mlir::shoal {

/// Removes copies and unused operands, folds views of fills, and splits the
/// loops of a kernel where only a reshape keeps it from its neighbour. Keeps
/// kernel form, and returns whether anything changed.
bool simplifyKernels(func::FuncOp function);

} // namespace mlir::shoal

#endif // SHOAL_LIB_TRANSFORMS_COMPUTE_SIMPLIFYKERNELS_H
