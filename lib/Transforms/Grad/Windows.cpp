#include "Windows.h"
#include "Transforms/Utils/Kernels.h"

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

bool Window::isBlank(Value whole) const {
  Value element = getFillValue(skipInsertions(*this, whole));
  return element && matchPattern(element, m_AnyZeroFloat());
}

Value Window::read(TensorBuilder &builder, Value whole) const {
  auto part = RankedTensorType::get(type.getShape(),
                                    getShapedType(whole).getElementType());
  if (isBlank(whole))
    return createZeros(builder, part);
  return builder.createOrFold<tensor::ExtractSliceOp>(
      part, skipInsertions(*this, whole), offsets, sizes, strides);
}

Value Window::write(TensorBuilder &builder, Value part, Value whole) const {
  return builder.createOrFold<tensor::InsertSliceOp>(part, whole, offsets,
                                                     sizes, strides);
}

Value Window::add(TensorBuilder &builder, Value part, Value whole) const {
  return write(builder,
               isBlank(whole) ? convertLike(builder, part, whole.getType())
                              : createSum(builder, read(builder, whole), part),
               whole);
}

/// Folds the arithmetic from the `known` values to `value`, or returns null.
static Attribute evaluate(Value value, DenseMap<Value, Attribute> &known) {
  if (known.contains(value))
    return known.at(value);
  Operation *op = value.getDefiningOp();
  if (!op || !isa<arith::ArithDialect>(op->getDialect()))
    return nullptr;
  auto operands = llvm::map_to_vector(
      op->getOperands(), [&](Value x) { return evaluate(x, known); });
  SmallVector<OpFoldResult> folded;
  Attribute result;
  if (!llvm::is_contained(operands, Attribute()) &&
      succeeded(op->fold(operands, folded)) && folded.size() == 1) {
    auto same = dyn_cast<Value>(folded[0]);
    result = same ? evaluate(same, known) : cast<Attribute>(folded[0]);
  }
  return known[value] = result;
}

bool takesNewRows(tensor::ExtractSliceOp slice, scf::ForOp loop) {
  constexpr int64_t maxTripCount = 1024;
  std::optional<int64_t> begin = getConstantIntValue(loop.getLowerBound());
  std::optional<int64_t> step = getConstantIntValue(loop.getStep());
  std::optional<APInt> tripCount = loop.getStaticTripCount();
  if (!begin || !step || !tripCount || tripCount->ugt(maxTripCount) ||
      slice.getOffsets().empty() || !slice.isDynamicOffset(0) ||
      slice.getStaticSize(0) != 1)
    return false;
  Value counter = loop.getInductionVar();
  DenseSet<Attribute> rows;
  return llvm::all_of(
      llvm::seq(tripCount->getZExtValue()), [&](uint64_t iteration) {
        DenseMap<Value, Attribute> known;
        known[counter] =
            IntegerAttr::get(counter.getType(),
                             *begin + static_cast<int64_t>(iteration) * *step);
        Attribute row = evaluate(slice.getDynamicOffset(0), known);
        return row && rows.insert(row).second;
      });
}

} // namespace mlir::shoal
