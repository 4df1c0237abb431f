/// \file
/// Reductions done by the replicas themselves, from calls that only move data.

#ifndef SHOAL_TRANSFORMS_UTILS_ORDEREDFOLD_H
#define SHOAL_TRANSFORMS_UTILS_ORDEREDFOLD_H

#include "TensorBuilder.h"

namespace mlir::shoal {

/// Builds the result of `op` as the left fold in rank order. Its kind is a
/// bitwise one, or a sum or product of floats or complex numbers.
Value buildOrderedFold(Reduction op);

/// Turns `sums` over the group of `op` into means of type `element`. It divides
/// in a type that holds the group's size, and rounds once.
Value buildMeans(TensorBuilder &builder, Reduction op, Value sums,
                 Type element);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_UTILS_ORDEREDFOLD_H
