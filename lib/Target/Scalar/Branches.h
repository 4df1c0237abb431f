/// \file
/// From structured control flow to branches.

#ifndef SHOAL_TARGET_SCALAR_BRANCHES_H
#define SHOAL_TARGET_SCALAR_BRANCHES_H

#include "mlir/IR/Operation.h"

namespace mlir::shoal {

/// Does what `convert-scf-to-cf` does to the ops in `root`, in linear time.
LogicalResult lowerToBranches(Operation *root);

} // namespace mlir::shoal

#endif // SHOAL_TARGET_SCALAR_BRANCHES_H
