/// \file
/// Results for the arithmetic that upstream leaves undefined.

#ifndef SHOAL_LIB_TRANSFORMS_COMPUTE_GUARDARITHMETIC_H
#define SHOAL_LIB_TRANSFORMS_COMPUTE_GUARDARITHMETIC_H

#include "KnownRanges.h"

namespace mlir::shoal {

/// Whether `op` is undefined for some operands.
bool isPartialArithmetic(Operation *op);

/// Keeps such operands from `op`, on scalars or tensors, and gives its users
/// the defined result for them. Adds nothing if `ranges` rules them out.
void guardArithmetic(Operation *op, const KnownRanges &ranges);

} // namespace mlir::shoal

#endif // SHOAL_LIB_TRANSFORMS_COMPUTE_GUARDARITHMETIC_H
