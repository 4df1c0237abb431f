#include "Windows.h"
#include "../Compute/Kernel.h"

#include "mlir/IR/Matchers.h"

namespace mlir::shoal {

Window::Window(OffsetSizeAndStrideOpInterface op, Type type)
    : offsets(op.getMixedOffsets()), sizes(op.getMixedSizes()),
      strides(op.getMixedStrides()), type(cast<RankedTensorType>(type)) {}

Window::Window(Type whole) : type(cast<RankedTensorType>(whole)) {
  MLIRContext *context = whole.getContext();
  offsets.assign(type.getRank(), getAsIndexOpFoldResult(context, 0));
  sizes = getAsIndexOpFoldResult(context, type.getShape());
  strides.assign(type.getRank(), getAsIndexOpFoldResult(context, 1));
}

Window &Window::narrow(int64_t dim, OpFoldResult offset, int64_t size) {
  offsets[dim] = offset;
  sizes[dim] = getAsIndexOpFoldResult(type.getContext(), size);
  SmallVector<int64_t> shape(type.getShape());
  shape[dim] = size;
  type = type.clone(shape);
  return *this;
}

/// The first and the last position along `dim`, if they are known.
static std::optional<std::pair<int64_t, int64_t>> getSpan(const Window &window,
                                                          size_t dim) {
  std::optional<int64_t> first = getConstantIntValue(window.offsets[dim]);
  std::optional<int64_t> size = getConstantIntValue(window.sizes[dim]);
  std::optional<int64_t> stride = getConstantIntValue(window.strides[dim]);
  if (!first || !size || !stride)
    return std::nullopt;
  return std::pair(*first, *first + (*size - 1) * *stride);
}

static bool areApart(const Window &a, const Window &b) {
  return llvm::any_of(llvm::seq(a.offsets.size()), [&](size_t dim) {
    auto first = getSpan(a, dim), second = getSpan(b, dim);
    return first && second &&
           (first->second < second->first || second->second < first->first);
  });
}

static Value skipInsertions(const Window &window, Value whole) {
  while (auto insert = whole.getDefiningOp<tensor::InsertSliceOp>()) {
    if (!areApart(window, Window(insert, insert.getSourceType())))
      break;
    whole = insert.getDest();
  }
  return whole;
}

static bool isZero(Value tensor) {
  Value element = getFillValue(tensor);
  return element && matchPattern(element, m_AnyZeroFloat());
}

Value Window::read(TensorBuilder &builder, Value whole) const {
  whole = skipInsertions(*this, whole);
  if (isZero(whole))
    return createZeros(builder, type);
  return builder.createOrFold<tensor::ExtractSliceOp>(type, whole, offsets,
                                                      sizes, strides);
}

Value Window::write(TensorBuilder &builder, Value part, Value whole) const {
  return builder.createOrFold<tensor::InsertSliceOp>(part, whole, offsets,
                                                     sizes, strides);
}

Value Window::add(TensorBuilder &builder, Value part, Value whole) const {
  Value old = read(builder, whole);
  return write(builder, createSum(builder, isZero(old) ? nullptr : old, part),
               whole);
}

} // namespace mlir::shoal
