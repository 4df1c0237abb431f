/// \file
/// The passes that `Passes.td` describes.

#ifndef SHOAL_TRANSFORMS_INPUT_PASSES_H
#define SHOAL_TRANSFORMS_INPUT_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::shoal {
#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "shoal/Transforms/Input/Passes.h.inc"
} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_INPUT_PASSES_H
