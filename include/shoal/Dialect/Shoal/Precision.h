/// \file
/// The attribute of a multiplication that keeps all the bits of its operands.

#ifndef SHOAL_DIALECT_SHOAL_PRECISION_H
#define SHOAL_DIALECT_SHOAL_PRECISION_H

#include "mlir/IR/Operation.h"

namespace mlir::shoal {

/// On an `arith.mulf`: a matmul of which it is the product never runs as TF32.
/// Being in the kernel's body, it goes wherever fusion or tiling copies that.
constexpr StringLiteral fullPrecisionAttrName = "shoal.full_precision";

/// Whether `op` has the attribute, or an op in its body does.
inline bool hasFullPrecision(Operation *op) {
  auto find = [](Operation *each) {
    return each->getDiscardableAttr(fullPrecisionAttrName)
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  return op->walk(find).wasInterrupted();
}

inline void setFullPrecision(Operation *op) {
  op->setDiscardableAttr(fullPrecisionAttrName,
                         UnitAttr::get(op->getContext()));
}

} // namespace mlir::shoal

#endif // SHOAL_DIALECT_SHOAL_PRECISION_H
