/// \file
/// The parts of shoal-generalize.

#ifndef SHOAL_TRANSFORMS_COMPUTE_LOWERINGS_H
#define SHOAL_TRANSFORMS_COMPUTE_LOWERINGS_H

#include "Transforms/Utils/Kernels.h"

namespace mlir::shoal {

/// Turns the `tensor` ops and splat constants that kernel form lacks into
/// kernels, reshapes and insertions.
void populateTensorLowerings(RewritePatternSet &patterns);

/// Turns parallel loops into `scf.for`, and inlines `scf.execute_region`.
void populateLoopLowerings(RewritePatternSet &patterns);

/// Makes the next values that loops carry, from their counters and the last.
using LoopBody = function_ref<scf::ValueVector(OpBuilder &, ValueRange counters,
                                               ValueRange carried)>;
/// Makes nested loops from zero to each of `counts`, and returns their results.
scf::ValueVector createCountedLoops(OpBuilder &builder, Location loc,
                                    ArrayRef<int64_t> counts,
                                    ValueRange initial, LoopBody body);

/// Replaces `kernel` by loops that extract and insert its elements.
void lowerToHostLoops(RewriterBase &rewriter, linalg::GenericOp kernel);

/// Reports the first op with a type that kernel form lacks. The lowerings above
/// rely on this check.
LogicalResult checkTypes(func::FuncOp function);

/// Reports the first op that has no place in kernel form.
LogicalResult checkKernelForm(func::FuncOp function);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_COMPUTE_LOWERINGS_H
