/// \file
/// Makes Shoal known to MLIR.

#ifndef SHOAL_COMPILER_REGISTRATION_H
#define SHOAL_COMPILER_REGISTRATION_H

#include "mlir/IR/DialectRegistry.h"

namespace mlir::shoal {

/// Adds Shoal's dialects, and upstream's with their extensions.
void registerDialects(DialectRegistry &registry);

/// Registers Shoal's passes and the `shoal-lower` pipeline.
void registerPasses();

} // namespace mlir::shoal

#endif // SHOAL_COMPILER_REGISTRATION_H
