/// \file
/// What reads a weight. A view of it is no reader, since it is made again
/// wherever it is used.

#ifndef SHOAL_TRANSFORMS_SHARDING_VIEWS_H
#define SHOAL_TRANSFORMS_SHARDING_VIEWS_H

#include "mlir/IR/Operation.h"

namespace mlir::shoal {

/// The result that only shows the operand another way, or null: as a slice,
/// reshape, transpose, broadcast or cast does.
Value getView(OpOperand &use);

/// Visits `use`, or if it makes a view, whatever reads that.
void forEachRead(OpOperand &use, function_ref<void(OpOperand &)> visit);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_SHARDING_VIEWS_H
