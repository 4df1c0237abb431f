/// \file
/// Matrix products whose sums are too long for calls of a matmul.

#ifndef SHOAL_LIB_TRANSFORMS_COMPUTE_SPLITPRODUCTS_H
#define SHOAL_LIB_TRANSFORMS_COMPUTE_SPLITPRODUCTS_H

#include "Transforms/Utils/Kernels.h"

namespace mlir::shoal {

/// Replaces each such product by a batch of shallower ones, and a kernel that
/// sums their results. It comes after fusion, which decides what is a product.
void splitDeepProducts(func::FuncOp function);

} // namespace mlir::shoal

#endif // SHOAL_LIB_TRANSFORMS_COMPUTE_SPLITPRODUCTS_H
