/// \file
/// Keeps the running totals of a kernel from losing digits.

#ifndef SHOAL_LIB_TRANSFORMS_COMPUTE_ACCUMULATORS_H
#define SHOAL_LIB_TRANSFORMS_COMPUTE_ACCUMULATORS_H

#include "Kernel.h"

namespace mlir::shoal {

/// Makes an f16 or bf16 output that accumulates do so in f32.
void widenHalves(linalg::GenericOp kernel, OpOperand &output);

/// If the output is an f32 sum of more than `blockTerms` terms, has code
/// generation add it in blocks. It accumulates in f64 instead where that cannot
/// be done, or if the kernel is to become loops `onHost`.
void protectLongSum(linalg::GenericOp kernel, OpOperand &output,
                    bool onHost = false);

} // namespace mlir::shoal

#endif // SHOAL_LIB_TRANSFORMS_COMPUTE_ACCUMULATORS_H
