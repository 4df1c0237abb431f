/// \file
/// What a `linalg.generic` makes of one replica's grids.

#ifndef SHOAL_LIB_TRANSFORMS_PADDING_KERNELS_H
#define SHOAL_LIB_TRANSFORMS_PADDING_KERNELS_H

#include "Windows.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::shoal::padding {

/// The body is evaluated once for each combination of its loops' classes. An
/// iteration that reads padding is padding. A reduction must come out of such
/// an iteration unchanged, or else its result has a leak.
SmallVector<Grid, 1> evaluateKernel(linalg::GenericOp kernel,
                                    const Context &context);

} // namespace mlir::shoal::padding

#endif // SHOAL_LIB_TRANSFORMS_PADDING_KERNELS_H
