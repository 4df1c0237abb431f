/// \file
/// What `shoal-inline` shares with `shoal-grad`, which inlines the rest.

#ifndef SHOAL_TRANSFORMS_UTILS_INLINING_H
#define SHOAL_TRANSFORMS_UTILS_INLINING_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::shoal {

/// The function that a call or one of the gradient ops names, or null.
func::FuncOp getCallee(Operation *op, const SymbolTable &symbols);

/// Each op within `root` that names a function, with that function.
SmallVector<std::pair<Operation *, func::FuncOp>>
findFunctionUses(Operation *root, const SymbolTable &symbols);

/// Reports recursion, and a size or a nesting past the limits.
LogicalResult checkInlinable(func::FuncOp function, const SymbolTable &symbols);

/// Copies the ops of `callee`, as called from `site`, and returns its results.
SmallVector<Value> inlineBody(OpBuilder &builder, func::FuncOp callee,
                              ValueRange arguments, Location site);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_UTILS_INLINING_H
