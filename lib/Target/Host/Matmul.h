/// \file
/// The form in which `shoal-find-matmuls` leaves a product for the runtime.

#ifndef SHOAL_TARGET_HOST_MATMUL_H
#define SHOAL_TARGET_HOST_MATMUL_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::shoal {

/// A `BoolAttr`. If it is false, the product replaces the output.
constexpr StringLiteral accumulateAttrName = "accumulate";
/// A `UnitAttr`: cuBLAS must not round the f32 inputs to TF32.
constexpr StringLiteral noTf32AttrName = "no_tf32";

inline bool isRuntimeMatmul(Operation *op) {
  return isa<linalg::BatchMatmulOp>(op) &&
         op->hasAttrOfType<BoolAttr>(accumulateAttrName);
}

} // namespace mlir::shoal

#endif // SHOAL_TARGET_HOST_MATMUL_H
