/// \file
/// Which linalg ops are matrix products.

#ifndef SHOAL_ANALYSIS_CONTRACTION_H
#define SHOAL_ANALYSIS_CONTRACTION_H

#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"

namespace mlir::shoal {

/// Whether `op`, on tensors or buffers, is `out += a * b` in f32 or f64, where
/// `a` and `b` are its two inputs, each perhaps extended from a narrower float.
///
/// No loop is empty, every map is a projected permutation, and the output has
/// just the parallel loops. Some reduction loop runs over both inputs and some
/// parallel loop over only one, so elements are reused: dot products, one or
/// many, are ordinary kernels. Any other loop may be missing from either input.
bool isMatrixProduct(linalg::LinalgOp op);

/// Whether `op` is a matrix product that a matmul routine takes: both inputs
/// have one type, which is the output's, or f16 or bf16 for an f32 output.
bool isFloatContraction(linalg::LinalgOp op);

} // namespace mlir::shoal

#endif // SHOAL_ANALYSIS_CONTRACTION_H
