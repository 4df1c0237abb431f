/// \file
/// Counted loops near the limits of their counter's type.

#ifndef SHOAL_LIB_TRANSFORMS_COMPUTE_GUARDLOOPS_H
#define SHOAL_LIB_TRANSFORMS_COMPUTE_GUARDLOOPS_H

#include "KnownRanges.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::shoal {

/// If the counter or the distance between the bounds could overflow, makes
/// `loop` count its iterations instead. Its step must be at least 1.
void guardCounter(scf::ForOp loop, const KnownRanges &ranges);

} // namespace mlir::shoal

#endif // SHOAL_LIB_TRANSFORMS_COMPUTE_GUARDLOOPS_H
