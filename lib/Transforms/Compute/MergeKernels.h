/// \file
/// How kernels are merged and split. `Fuse.cpp` decides when.

#ifndef SHOAL_LIB_TRANSFORMS_COMPUTE_MERGEKERNELS_H
#define SHOAL_LIB_TRANSFORMS_COMPUTE_MERGEKERNELS_H

#include "Transforms/Utils/Kernels.h"

namespace mlir::shoal {

/// Maps each iteration of the kernel that owns the input `use` to the iteration
/// of the elementwise kernel that makes the element it reads.
AffineMap getProducerLoops(OpOperand &use);

/// Makes, just before the kernel that owns `use`, one with the same loops that
/// also does the work of the elementwise kernel that defines `use`. Its results
/// are the consumer's and then `exported`, which are the producer's, and need
/// `getProducerLoops` to be a permutation. Neither kernel is changed.
///
/// Inputs that take the producer's results at other iterations stay inputs.
/// Returns null if the operands would no longer tell how long each loop is.
linalg::GenericOp mergeKernels(OpOperand &use, ArrayRef<OpResult> exported);

/// If the elementwise `kernel` repeats its work along some loops, replaces it
/// by a kernel without them and a broadcast of each result.
void splitOffBroadcast(linalg::GenericOp kernel);

/// Moves the `arith.extf` of each input of a matrix product into a kernel.
void splitOffExtensions(linalg::GenericOp product);

} // namespace mlir::shoal

#endif // SHOAL_LIB_TRANSFORMS_COMPUTE_MERGEKERNELS_H
