#include "TensorBuilder.h"
#include "Kernels.h"

namespace mlir::shoal {

Value TensorBuilder::map(ShapedType type, ValueRange inputs, Element element) {
  AffineMap identity = getMultiDimIdentityMap(type.getRank());
  auto mapped = llvm::map_to_vector(inputs, [&](Value input) {
    return MappedTensor{
        input, identity.getSliceMap(0, getShapedType(input).getRank())};
  });
  return createKernel(*this, getLoc(), type, mapped,
                      [&](OpBuilder &, ValueRange x) { return element(x); });
}

Value TensorBuilder::map(Type elementType, Value input,
                         function_ref<Value(Value)> element) {
  return map(getShapedType(input).clone(elementType), ValueRange(input),
             [&](ValueRange elements) { return element(elements.front()); });
}

Value TensorBuilder::convert(Value value, Type element) {
  return convertElements(*this, getLoc(), value, element);
}

/// Reshapes between a 1-D tensor and one of another rank.
static Value changeRank(TensorBuilder &builder, Value tensor, ShapedType type) {
  int64_t from = getShapedType(tensor).getRank(), to = type.getRank();
  if (from == to)
    return tensor;
  SmallVector<ReassociationIndices> groups;
  if (std::min(from, to) == 1)
    groups.push_back(llvm::to_vector(llvm::seq(std::max(from, to))));
  if (from < to)
    return tensor::ExpandShapeOp::create(builder, type, tensor, groups);
  return tensor::CollapseShapeOp::create(builder, type, tensor, groups);
}

Value TensorBuilder::reshape(Value tensor, ArrayRef<int64_t> shape) {
  ShapedType type = getShapedType(tensor);
  if (type.getShape() == shape)
    return tensor;
  Value flat = changeRank(*this, tensor, type.clone({type.getNumElements()}));
  return changeRank(*this, flat, type.clone(shape));
}

Value TensorBuilder::cutIntoPieces(Value tensor, CutShape shape, int64_t k) {
  int64_t piece = llvm::divideCeilSigned(shape.size, k) * shape.inner;
  int64_t width = shape.size * shape.inner;
  if (k * piece != width) {
    ShapedType padded = getShapedType(tensor).clone({shape.outer, k * piece});
    OpFoldResult none = getIndexAttr(0), high = getIndexAttr(k * piece - width);
    tensor = tensor::PadOp::create(
        *this, padded, reshape(tensor, {shape.outer, width}),
        ArrayRef({none, none}), ArrayRef({none, high}),
        zero(padded.getElementType()));
  }
  return reshape(tensor, {shape.outer, k, piece});
}

Value TensorBuilder::joinPieces(Value pieces, ShapedType type,
                                std::optional<int64_t> dim) {
  CutShape shape(type.getShape(), dim);
  int64_t padded = getShapedType(pieces).getNumElements() / shape.outer;
  int64_t width = shape.size * shape.inner;
  if (width != padded) {
    auto indices = [&](int64_t row, int64_t column) {
      return getAsIndexOpFoldResult(getContext(), {row, column});
    };
    pieces = tensor::ExtractSliceOp::create(
        *this, reshape(pieces, {shape.outer, padded}), indices(0, 0),
        indices(shape.outer, width), indices(1, 1));
  }
  return reshape(pieces, type.getShape());
}

Value TensorBuilder::index(int64_t value) {
  return arith::ConstantIndexOp::create(*this, value);
}

Value TensorBuilder::scalar(Type type, double value) {
  if (auto complex = dyn_cast<ComplexType>(type)) {
    Attribute part = getFloatAttr(complex.getElementType(), value);
    return complex::ConstantOp::create(*this, type, getArrayAttr({part, part}));
  }
  if (isa<FloatType>(type))
    return arith::ConstantOp::create(*this, getFloatAttr(type, value));
  return arith::ConstantOp::create(
      *this, getIntegerAttr(type, static_cast<int64_t>(value)));
}

Value TensorBuilder::zero(Type type) {
  return createZero(*this, getLoc(), type);
}

Value TensorBuilder::square(Value scalar) {
  return ArithBuilder(*this, getLoc()).mul(scalar, scalar);
}

Value TensorBuilder::groupSize(Grouped op, Type type) {
  if (!op.getGroup().isRagged())
    return scalar(type, static_cast<double>(op.getGroupSize()));

  int64_t replicas = getReplicas(op).value_or(1);
  SmallVector<Attribute> sizes(replicas);
  for (const auto &members : op.getGroup().getGroups(replicas)) {
    int64_t k = std::ssize(members);
    for (int32_t id : members)
      sizes[id] = isa<FloatType>(type)
                      ? Attribute(getFloatAttr(type, static_cast<double>(k)))
                      : getIntegerAttr(type, k);
  }
  Value table = arith::ConstantOp::create(
      *this,
      DenseElementsAttr::get(RankedTensorType::get({replicas}, type), sizes));
  Value id = RankOp::create(*this, GroupAttr::all(getContext()));
  return tensor::ExtractOp::create(*this, table, id);
}

void carryAs(Reduction op, TensorBuilder &builder, Type carrier,
             function_ref<Value(Value)> encode,
             function_ref<Value(Value)> decode) {
  Type element = op.getInput().getType().getElementType();
  op->setOperand(0, builder.map(carrier, op.getInput(), encode));
  Value result = op.getResult();
  result.setType(getShapedType(result).clone(carrier));
  builder.setInsertionPointAfter(op);
  Value decoded = builder.map(element, result, decode);
  result.replaceAllUsesExcept(decoded, decoded.getDefiningOp());
}

void replace(Operation *op, Value value) {
  op->getResult(0).replaceAllUsesWith(value);
  op->erase();
}

} // namespace mlir::shoal
