/// \file
/// Changing the `fastmath` flags of any op that has them.

#ifndef SHOAL_TRANSFORMS_COMPUTE_FLOATFLAGS_H
#define SHOAL_TRANSFORMS_COMPUTE_FLOATFLAGS_H

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::shoal {

inline arith::FastMathFlags getFloatFlags(Operation *op) {
  auto real = dyn_cast<arith::ArithFastMathInterface>(op);
  arith::FastMathFlagsAttr flags = real ? real.getFastMathFlagsAttr() : nullptr;
  return flags ? flags.getValue() : arith::FastMathFlags::none;
}

inline void setFloatFlags(Operation *op, arith::FastMathFlags flags) {
  if (flags != getFloatFlags(op))
    op->setAttr(cast<arith::ArithFastMathInterface>(op).getFastMathAttrName(),
                arith::FastMathFlagsAttr::get(op->getContext(), flags));
}

inline void addFloatFlags(Operation *op, arith::FastMathFlags flags) {
  setFloatFlags(op, getFloatFlags(op) | flags);
}

inline void dropFloatFlags(Operation *op, arith::FastMathFlags flags) {
  setFloatFlags(op, bitEnumClear(getFloatFlags(op), flags));
}

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_COMPUTE_FLOATFLAGS_H
