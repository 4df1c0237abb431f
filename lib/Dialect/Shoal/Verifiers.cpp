/// \file
/// The ops' verifiers. What depends on the replica count is checked once the
/// module has one.

#include "shoal/Dialect/Shoal/Shoal.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/DenseSet.h"

namespace mlir::shoal {

static std::optional<int64_t> getSmallestSize(Grouped op) {
  return op.getGroup().getSmallestSize(getReplicas(op));
}

static LogicalResult verifyGroup(Grouped op) {
  std::optional<int64_t> replicas = getReplicas(op);
  return replicas ? op.getGroup().verifyFor(*replicas,
                                            [&] { return op.emitOpError(); })
                  : success();
}

/// Verifies the group, and the first operand and result.
static LogicalResult verifyTensors(Grouped op) {
  auto input = cast<ShapedType>(op->getOperand(0).getType());
  auto result = cast<ShapedType>(op->getResult(0).getType());
  for (ShapedType type : {input, result})
    if (failed(verifyShapedType(type, [&] { return op.emitOpError(); })))
      return failure();
  if (input.getElementType() != result.getElementType())
    return op.emitOpError()
           << "expected result elements of " << input.getElementType()
           << ", like the operand's, but got " << result.getElementType();
  return verifyGroup(op);
}

static ArrayRef<Kind> getKindsFor(Type type) {
  using enum Kind;
  static constexpr Kind kinds[] = {Add,       Mean, Mul,  Min, Max,
                                   SquareAdd, UMin, UMax, And, Or};
  if (type.isInteger(1))
    return ArrayRef(kinds).take_back(2);
  if (type.isIntOrIndex())
    return kinds;
  if (isa<ComplexType>(type))
    return ArrayRef(kinds).take_front(2);
  return ArrayRef(kinds).take_front(type.getIntOrFloatBitWidth() > 8 ? 6 : 0);
}

static LogicalResult verifyKind(Reduction op) {
  Type type = op.getInput().getType().getElementType();
  ArrayRef<Kind> kinds = getKindsFor(type);
  if (llvm::is_contained(kinds, op.getKind()))
    return success();
  if (kinds.empty())
    return op.emitOpError() << "expected a type that can be reduced, but got "
                            << type << ", which can only be moved";
  return op.emitOpError() << "expected one of the kinds "
                          << llvm::join(llvm::map_range(kinds, stringifyKind),
                                        ", ")
                          << " for " << type << ", but got "
                          << stringifyKind(op.getKind());
}

static LogicalResult verifyRoot(Grouped op, Value root) {
  std::optional<int64_t> rank = getConstantIntValue(root);
  std::optional<int64_t> k = getSmallestSize(op);
  if (!rank || !k || (*rank >= 0 && *rank < *k))
    return success();
  return op.emitOpError() << "expected a root from 0 to " << *k - 1
                          << ", but got " << *rank;
}

/// Verifies that `type` can be cut along `dim` by the op's groups.
static LogicalResult verifyCut(Grouped op, ShapedType type,
                               std::optional<int64_t> dim) {
  if (op.getGroup().isRagged())
    return op.emitOpError() << "expected groups of one size, since the result "
                               "type depends on it, but got "
                            << op.getGroup();
  if (dim && *dim >= type.getRank())
    return op.emitOpError() << "expected a dimension below " << type.getRank()
                            << " for " << type << ", but got " << *dim;
  return success();
}

static LogicalResult verifyResultShape(Operation *op, ArrayRef<int64_t> shape,
                                       int64_t k) {
  auto actual = cast<ShapedType>(op->getResult(0).getType());
  if (actual.getShape() == shape)
    return success();
  return op->emitOpError() << "expected the result " << actual.clone(shape)
                           << " from " << k << " members, but got " << actual;
}

/// Verifies an op whose result is a piece of its operand.
static LogicalResult verifyPiece(Grouped op, std::optional<int64_t> dim) {
  auto whole = cast<ShapedType>(op->getOperand(0).getType());
  if (failed(verifyTensors(op)) || failed(verifyCut(op, whole, dim)))
    return failure();
  std::optional<int64_t> k = getSmallestSize(op);
  return k ? verifyResultShape(op, getPieceShape(whole.getShape(), dim, *k), *k)
           : success();
}

LogicalResult AllReduceOp::verify() {
  return success(succeeded(verifyTensors(*this)) &&
                 succeeded(verifyKind(*this)));
}

LogicalResult ReduceScatterOp::verify() {
  return success(succeeded(verifyPiece(*this, getDim())) &&
                 succeeded(verifyKind(*this)));
}

LogicalResult SliceOp::verify() { return verifyPiece(*this, getDim()); }

LogicalResult AllGatherOp::verify() {
  RankedTensorType piece = getInput().getType(), whole = getType();
  std::optional<int64_t> dim = getDim();
  if (failed(verifyTensors(*this)) || failed(verifyCut(*this, piece, dim)))
    return failure();
  std::optional<int64_t> k = getSmallestSize(*this);
  if (!k)
    return success();

  if (dim && whole.getRank() == piece.getRank() &&
      getPieceShape(whole.getShape(), dim, *k) == piece.getShape())
    return success();
  if (!dim && getPieceShape(whole.getShape(), dim, *k).front() ==
                  piece.getNumElements())
    return success();

  InFlightDiagnostic error = emitOpError() << "expected ";
  if (dim) {
    auto joined = llvm::to_vector(piece.getShape());
    joined[*dim] *= *k;
    error << "the result " << piece.clone(joined);
  } else {
    error << *k * piece.getNumElements() << " result elements";
  }
  return error << " from " << *k << " members, less at most " << *k - 1
               << " of padding, but got " << whole;
}

LogicalResult AllToAllOp::verify() {
  RankedTensorType input = getInput().getType();
  if (failed(verifyTensors(*this)) ||
      failed(verifyCut(*this, input, getSplit())) ||
      failed(verifyCut(*this, input, getConcat())))
    return failure();
  std::optional<int64_t> k = getSmallestSize(*this);
  if (!k)
    return success();
  if (input.getDimSize(getSplit()) % *k != 0)
    return emitOpError() << "expected a split dimension that " << *k
                         << " members divide, but got one of size "
                         << input.getDimSize(getSplit());
  SmallVector<int64_t> shape = getPieceShape(input.getShape(), getSplit(), *k);
  shape[getConcat()] *= *k;
  return verifyResultShape(*this, shape, *k);
}

LogicalResult BroadcastOp::verify() {
  return success(succeeded(verifyTensors(*this)) &&
                 succeeded(verifyRoot(*this, getRoot())));
}

LogicalResult ReduceOp::verify() {
  return success(succeeded(verifyTensors(*this)) &&
                 succeeded(verifyKind(*this)) &&
                 succeeded(verifyRoot(*this, getRoot())));
}

SmallVector<std::pair<int64_t, int64_t>> PermuteOp::getMoves() {
  return llvm::map_to_vector(
      getPairs().getAsRange<ArrayAttr>(), [](ArrayAttr pair) {
        return std::pair(cast<IntegerAttr>(pair[0]).getInt(),
                         cast<IntegerAttr>(pair[1]).getInt());
      });
}

LogicalResult PermuteOp::verify() {
  if (failed(verifyTensors(*this)))
    return failure();
  for (auto pair : getPairs().getAsRange<ArrayAttr>())
    if (pair.size() != 2)
      return emitOpError() << "expected a pair [from, to], but got " << pair;

  int64_t k = getSmallestSize(*this).value_or(maxElements);
  DenseSet<int64_t> senders, receivers;
  for (auto [from, to] : getMoves()) {
    for (int64_t rank : {from, to})
      if (rank < 0 || rank >= k)
        return emitOpError()
               << "expected ranks from 0 to " << k - 1 << ", but got " << rank;
    if (!senders.insert(from).second)
      return emitOpError() << "expected each rank to send at most once, but "
                           << from << " sends twice";
    if (!receivers.insert(to).second)
      return emitOpError() << "expected each rank to receive at most once, but "
                           << to << " receives twice";
  }
  return success();
}

LogicalResult RankOp::verify() { return verifyGroup(*this); }

LogicalResult VaryOp::verify() { return verifyTensors(*this); }

LogicalResult AssumeSharedOp::verify() { return verifyGroup(*this); }

LogicalResult InvokeOp::verify() {
  if (getSymbol().empty() || getSymbol().contains('\0'))
    return emitOpError() << "expected the name of a C function, but got "
                         << getSymbolAttr();
  bool isLowered = llvm::any_of(getOperandTypes(), llvm::IsaPred<MemRefType>);
  if (isLowered && getNumResults() != 0)
    return emitOpError() << "expected buffers or results, but got both";
  for (Type type : llvm::concat<Type>(getOperandTypes(), getResultTypes())) {
    if (isLowered ? !isBuffer(type) || !isContiguous(cast<MemRefType>(type))
                  : !isa<TensorType>(type))
      return emitOpError() << "expected a C function to take and return "
                           << (isLowered ? "contiguous buffers"
                                         : "tensors (0-D for a scalar)")
                           << ", but got " << type;
    if (failed(verifyShapedType(cast<ShapedType>(type),
                                [&] { return emitOpError(); })))
      return failure();
  }
  return success();
}

LogicalResult ViewOp::verify() {
  for (MemRefType type : {getSource().getType(), getType()})
    if (type.getRank() > 1 &&
        failed(verifyShapedType(type, [&] { return emitOpError(); })))
      return failure();
  int64_t offset = getConstantIntValue(getOffset()).value_or(0);
  int64_t size = getExtentBytes(getType());
  int64_t available = getExtentBytes(getSource().getType());
  if (offset < 0 || offset > available - size)
    return emitOpError() << "expected a view within " << available
                         << " bytes, but got " << size << " bytes at offset "
                         << offset;
  int64_t alignment =
      std::min<int64_t>(getElementBytes(getType().getElementType()), 8);
  if (offset % alignment != 0)
    return emitOpError() << "expected an offset that is a multiple of "
                         << alignment << ", but got " << offset;
  return success();
}

} // namespace mlir::shoal
