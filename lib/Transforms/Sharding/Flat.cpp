#include "Flat.h"

namespace mlir::shoal {

SmallVector<int64_t> getOffsets(ArrayRef<RankedTensorType> tensors) {
  SmallVector<int64_t> offsets{0};
  for (RankedTensorType type : tensors)
    offsets.push_back(offsets.back() + type.getNumElements());
  return offsets;
}

Value buildFlat(TensorBuilder &builder, ValueRange tensors,
                RankedTensorType type) {
  SmallVector<Value> parts;
  int64_t padding = type.getNumElements();
  for (Value tensor : tensors)
    if (int64_t size = getShapedType(tensor).getNumElements()) {
      parts.push_back(builder.reshape(tensor, size));
      padding -= size;
    }
  if (padding)
    parts.push_back(
        createZero(builder, builder.getLoc(), type.clone({padding})));
  return builder.createOrFold<tensor::ConcatOp>(0, parts);
}

Value buildView(TensorBuilder &builder, Value flat, int64_t offset,
                RankedTensorType type) {
  int64_t size = type.getNumElements();
  if (size == 0)
    return createEmpty(builder, builder.getLoc(), type);
  auto one = [&](int64_t value) {
    return SmallVector<OpFoldResult>{builder.getIndexAttr(value)};
  };
  return builder.reshape(builder.createOrFold<tensor::ExtractSliceOp>(
                             flat, one(offset), one(size), one(1)),
                         type.getShape());
}

} // namespace mlir::shoal
