/// \file
/// The attribute of a collective whose place in the program has been planned.

#ifndef SHOAL_DIALECT_SHOAL_PINNED_H
#define SHOAL_DIALECT_SHOAL_PINNED_H

#include "mlir/IR/Operation.h"

namespace mlir::shoal {

/// On a collective or its calls: it starts where it stands, and alone. The
/// value is a number, so that equal collectives can be kept apart.
constexpr StringLiteral pinnedAttrName = "shoal.pinned";

inline bool isPinned(Operation *op) {
  return op->getDiscardableAttr(pinnedAttrName) != nullptr;
}

} // namespace mlir::shoal

#endif // SHOAL_DIALECT_SHOAL_PINNED_H
