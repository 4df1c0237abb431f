/// \file
/// The ops that ask for gradients, and those that steer them.

#ifndef SHOAL_DIALECT_SHOAL_GRADOPS_H
#define SHOAL_DIALECT_SHOAL_GRADOPS_H

#include "shoal/Dialect/Shoal/Shoal.h"

#include "mlir/IR/SymbolTable.h"

#define GET_OP_CLASSES
#include "shoal/Dialect/Shoal/GradOps.h.inc"

namespace mlir::shoal {

/// Whether `type` is a float or a complex number, or a tensor of them.
bool hasCotangent(Type type);

} // namespace mlir::shoal

#endif // SHOAL_DIALECT_SHOAL_GRADOPS_H
