/// \file
/// What kernels and the ops on groups make of their operands' grids.

#ifndef SHOAL_TRANSFORMS_PADDING_EVALUATE_H
#define SHOAL_TRANSFORMS_PADDING_EVALUATE_H

#include "Windows.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::shoal::padding {

/// Works on one replica. The body is evaluated once for each combination of its
/// loops' classes. An iteration that reads padding is padding. A reduction must
/// come out of such an iteration unchanged, or else its result has a leak.
SmallVector<Grid, 1> evaluateKernel(linalg::GenericOp kernel,
                                    const Context &context);

/// Given the operand of each member of one group, returns each member's result,
/// or one for all. Equal operands must be one object. `root` is a member's, if
/// the op has one. The zeros that a cut itself adds are plain numbers.
std::vector<Grid> evaluateGrouped(Grouped op, ArrayRef<const Grid *> members,
                                  const Element &root);

} // namespace mlir::shoal::padding

#endif // SHOAL_TRANSFORMS_PADDING_EVALUATE_H
