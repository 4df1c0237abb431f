/// \file
/// The passes that `Passes.td` describes.

#ifndef SHOAL_TARGET_PASSES_H
#define SHOAL_TARGET_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::shoal {
#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "shoal/Target/Passes.h.inc"
} // namespace mlir::shoal

#endif // SHOAL_TARGET_PASSES_H
