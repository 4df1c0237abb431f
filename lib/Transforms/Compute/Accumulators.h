/// \file
/// Keeps the running totals of a kernel from losing digits.

#ifndef SHOAL_TRANSFORMS_COMPUTE_ACCUMULATORS_H
#define SHOAL_TRANSFORMS_COMPUTE_ACCUMULATORS_H

#include "Transforms/Utils/Kernels.h"

namespace mlir::shoal {

/// Gives an output the element type `wide`, and rounds its result. The body is
/// left to the caller.
void widenOutput(linalg::GenericOp kernel, OpOperand &output, Type wide);

/// If the output is an f32 sum of more than `blockTerms` terms, has code
/// generation add it in blocks. It accumulates in f64 instead where that cannot
/// be done, or if the kernel is to become loops `onHost`.
void protectLongSum(linalg::GenericOp kernel, OpOperand &output,
                    bool onHost = false);

/// If the output is an f32 product of more than `blockTerms` factors, keeps it
/// in f64. Blocks would not help, since each factor's rounding counts in full.
void protectLongProduct(linalg::GenericOp kernel, OpOperand &output);

/// Widens all totals of a kernel that is to become loops, which compute in the
/// types that they name.
void widenForLoops(linalg::GenericOp kernel);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_COMPUTE_ACCUMULATORS_H
