/// \file
/// Reading and updating windows of cotangents.

#ifndef SHOAL_TRANSFORMS_GRAD_WINDOWS_H
#define SHOAL_TRANSFORMS_GRAD_WINDOWS_H

#include "Cotangent.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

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
  /// Whether the window of `whole` is known to hold zeros.
  bool isBlank(Value whole) const;
  /// Adds `part` to the window, in the element type of `whole`. Where that is
  /// blank, it only writes.
  Value add(TensorBuilder &builder, Value part, Value whole) const;

  SmallVector<OpFoldResult> offsets, sizes, strides;
  RankedTensorType type;
};

/// Whether `slice` is known to take another row in each iteration of `loop`.
bool takesNewRows(tensor::ExtractSliceOp slice, scf::ForOp loop);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_GRAD_WINDOWS_H
