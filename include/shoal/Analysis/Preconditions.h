/// \file
/// What passes rely on beyond the verifier. The pipeline gives them nothing
/// else, but `shoal-opt` may.

#ifndef SHOAL_ANALYSIS_PRECONDITIONS_H
#define SHOAL_ANALYSIS_PRECONDITIONS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::shoal {

/// Checks that `type` is a static tensor or a scalar that programs may use.
LogicalResult verifyValueType(Type type,
                              function_ref<InFlightDiagnostic()> emitError);

/// Checks for a *tensor program*, as `shoal-inline`, `shoal-check` and then
/// `shoal-grad` leave it: it has only such values, no calls, and one block in
/// each region. A function with no body passes.
LogicalResult requireTensorProgram(func::FuncOp function,
                                   bool allowGradientOps = false);

} // namespace mlir::shoal

#endif // SHOAL_ANALYSIS_PRECONDITIONS_H
