/// \file
/// Reading and updating windows of cotangents.

#ifndef SHOAL_LIB_TRANSFORMS_GRAD_WINDOWS_H
#define SHOAL_LIB_TRANSFORMS_GRAD_WINDOWS_H

#include "Cotangent.h"

namespace mlir::shoal {

/// A part of a tensor, and its type, which may lack dimensions of one.
struct Window {
  Window(OffsetSizeAndStrideOpInterface op, Type type);
  /// All of the tensor type `whole`.
  explicit Window(Type whole);

  /// Narrows dimension `dim` to `size` elements.
  Window &narrow(int64_t dim, OpFoldResult offset, int64_t size);

  /// Looks through insertions elsewhere, so that disjoint windows do not depend
  /// on each other.
  Value read(TensorBuilder &builder, Value whole) const;
  Value write(TensorBuilder &builder, Value part, Value whole) const;
  /// Adds `part` to the window. Where that is known to be zero, it only writes.
  Value add(TensorBuilder &builder, Value part, Value whole) const;

  SmallVector<OpFoldResult> offsets, sizes, strides;
  RankedTensorType type;
};

} // namespace mlir::shoal

#endif // SHOAL_LIB_TRANSFORMS_GRAD_WINDOWS_H
