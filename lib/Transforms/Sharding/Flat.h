/// \file
/// Tensors that lie back to back in a flat one.

#ifndef SHOAL_TRANSFORMS_SHARDING_FLAT_H
#define SHOAL_TRANSFORMS_SHARDING_FLAT_H

#include "Transforms/Utils/Kernels.h"
#include "Transforms/Utils/TensorBuilder.h"

namespace mlir::shoal {

/// Where each starts, in elements, and then where the last ends.
SmallVector<int64_t> getOffsets(ArrayRef<RankedTensorType> tensors);

/// The elements of `tensors`, and then as many zeros as `type` has room for.
Value buildFlat(TensorBuilder &builder, ValueRange tensors,
                RankedTensorType type);

/// The tensor of `type` that starts `offset` elements into `flat`.
Value buildView(TensorBuilder &builder, Value flat, int64_t offset,
                RankedTensorType type);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_SHARDING_FLAT_H
