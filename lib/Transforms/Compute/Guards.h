/// \file
/// Results for the arithmetic and the loops that upstream leaves undefined.

#ifndef SHOAL_TRANSFORMS_COMPUTE_GUARDS_H
#define SHOAL_TRANSFORMS_COMPUTE_GUARDS_H

#include "KnownRanges.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::shoal {

/// Whether `op` is undefined for some operands.
bool isPartialArithmetic(Operation *op);

/// Keeps such operands from `op`, on scalars or tensors, and gives its users
/// the defined result for them. Adds nothing if `ranges` rules them out.
void guardArithmetic(Operation *op, const KnownRanges &ranges);

/// If the counter or the distance between the bounds could overflow, makes
/// `loop` count its iterations instead. Its step must be at least 1.
void guardCounter(scf::ForOp loop, const KnownRanges &ranges);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_COMPUTE_GUARDS_H
