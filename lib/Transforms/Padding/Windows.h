/// \file
/// Reading and writing parts of a grid, at offsets that may not be known.

#ifndef SHOAL_TRANSFORMS_PADDING_WINDOWS_H
#define SHOAL_TRANSFORMS_PADDING_WINDOWS_H

#include "Grid.h"
#include "Scalars.h"

namespace mlir::shoal::padding {

/// What an op sees of one replica.
struct Context {
  function_ref<const Grid &(Value)> get;
  /// For the iterations of the loops around it.
  Split split;
  /// The padding stands for the rows of other replicas. An index that comes
  /// from data may then name them, and no row knows its own place.
  bool hasOtherRows;
};

/// Reads `count` elements along `dim`, `stride` apart, from `offset` on.
Grid readAlong(const Grid &grid, unsigned dim, const Element &offset,
               int64_t count, int64_t stride, Operation *op,
               const Context &context);

/// The result of a `tensor.extract` or a `tensor.extract_slice`.
Grid evaluateRead(Operation *op, const Context &context);
/// The result of a `tensor.insert` or a `tensor.insert_slice`.
Grid evaluateWrite(Operation *op, const Context &context);

} // namespace mlir::shoal::padding

#endif // SHOAL_TRANSFORMS_PADDING_WINDOWS_H
