/// \file
/// The steps of `shoal-legalize-input`, and what they share.

#ifndef SHOAL_TRANSFORMS_INPUT_STEPS_H
#define SHOAL_TRANSFORMS_INPUT_STEPS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Rewrite/FrozenRewritePatternSet.h"

namespace mlir::shoal {

/// Applies `patterns` to the ops that pass `filter`, and leaves those that none
/// matches. Nothing is folded, since folders assume that what is undefined does
/// not happen.
LogicalResult convertOps(ModuleOp module,
                         function_ref<bool(Operation *)> filter,
                         const FrozenRewritePatternSet &patterns,
                         RewriterBase::Listener *listener = nullptr);

/// Makes every integer and quantized type a signless integer, keeping what each
/// op computes.
LogicalResult makeSignless(ModuleOp module);

/// Gives every tensor a static shape, or reports the first that has none.
LogicalResult refineShapes(ModuleOp module);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_INPUT_STEPS_H
