/// \file
/// Reductions done by the replicas themselves, from calls that only move data.

#ifndef SHOAL_TRANSFORMS_COLLECTIVES_ORDEREDFOLD_H
#define SHOAL_TRANSFORMS_COLLECTIVES_ORDEREDFOLD_H

#include "shoal/Dialect/Shoal/Shoal.h"

namespace mlir::shoal {

/// Builds the result of `op` as the left fold in rank order. Its kind is a
/// bitwise one, or a sum or product of floats or complex numbers.
Value buildOrderedFold(Reduction op);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_COLLECTIVES_ORDEREDFOLD_H
