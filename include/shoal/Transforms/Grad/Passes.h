/// \file
/// The passes that `Passes.td` describes.

#ifndef SHOAL_TRANSFORMS_GRAD_PASSES_H
#define SHOAL_TRANSFORMS_GRAD_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::shoal {
/// On a function that will only be analysed: the gradient of a gather is then a
/// plain loop over the rows, on every target.
constexpr StringLiteral plainScatterAttrName = "plain_scatter";

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "shoal/Transforms/Grad/Passes.h.inc"

/// Gives the ops that have a derivative their `Differentiable` interface.
void registerDerivatives(DialectRegistry &registry);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_GRAD_PASSES_H
