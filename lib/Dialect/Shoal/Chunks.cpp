/// \file
/// What each chunk op must satisfy alone. `shoal-verify-chunks` checks their
/// order.

#include "shoal/Dialect/Shoal/Chunks.h"

#include "llvm/ADT/StringExtras.h"

namespace mlir::shoal {

static ParseResult parseKeyword(OpAsmParser &parser, StringAttr &keyword) {
  StringRef text;
  if (parser.parseKeyword(&text))
    return failure();
  keyword = parser.getBuilder().getStringAttr(text);
  return success();
}

static void printKeyword(OpAsmPrinter &printer, Operation *,
                         StringAttr keyword) {
  printer << keyword.getValue();
}

} // namespace mlir::shoal

#define GET_OP_CLASSES
#include "shoal/Dialect/Shoal/ChunkOps.cpp.inc"

namespace mlir::shoal {

void ShoalDialect::addChunkOps() {
  addOperations<
#define GET_OP_LIST
#include "shoal/Dialect/Shoal/ChunkOps.cpp.inc"
      >();
}

constexpr StringLiteral stateNames[] = {
    "free", "hold", "compute", "hold_after_backward", "ready_for_reduce"};

StringRef stringifyTensorState(TensorState state) {
  return stateNames[llvm::to_underlying(state)];
}

std::optional<TensorState> symbolizeTensorState(StringRef name) {
  const auto *found = llvm::find(stateNames, name);
  if (found == std::end(stateNames))
    return std::nullopt;
  return static_cast<TensorState>(found - std::begin(stateNames));
}

FlatSymbolRefAttr getUsedChunk(Operation *op) {
  if (!isa<ChunkPackOp, ChunkAccessOp, ChunkReadOp, ChunkMoveOp, ChunkWriteOp,
           ChunkReleaseOp, ChunkReduceOp>(op))
    return nullptr;
  return op->getAttrOfType<FlatSymbolRefAttr>("chunk");
}

static LogicalResult verifyFlat(Operation *op, RankedTensorType type) {
  if (type.getRank() != 1)
    return op->emitOpError()
           << "expected a tensor of one dimension, but got " << type;
  return verifyShapedType(type, [&] { return op->emitOpError(); });
}

LogicalResult BlocksOp::verify() { return verifyFlat(*this, getType()); }

SmallVector<RankedTensorType> ChunkOp::getTensorTypes() {
  return llvm::map_to_vector(getTensors().getAsValueRange<TypeAttr>(),
                             llvm::CastTo<RankedTensorType>);
}

RankedTensorType ChunkOp::getShardType() {
  std::optional<int64_t> k = getGroup().getSmallestSize(getReplicas(*this));
  return k ? getType().clone({getType().getNumElements() / *k}) : nullptr;
}

LogicalResult ChunkOp::verify() {
  auto error = [&] { return emitOpError(); };
  if (failed(verifyFlat(*this, getType())))
    return failure();
  int64_t length = getType().getNumElements(), used = 0;
  for (Type type : getTensors().getAsValueRange<TypeAttr>()) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    if (!tensor || tensor.getElementType() != getType().getElementType())
      return error() << "expected tensors of " << getType().getElementType()
                     << ", but got " << type;
    if (failed(verifyShapedType(tensor, error)))
      return failure();
    used += tensor.getNumElements();
  }
  if (used == 0 || used > length)
    return error() << "expected tensors of 1 to " << length
                   << " elements in all, but got " << used;

  std::optional<int64_t> replicas = getReplicas(*this);
  if (replicas && failed(getGroup().verifyFor(*replicas, error)))
    return failure();
  if (getGroup().isRagged())
    return error() << "expected groups of one size, but got " << getGroup();
  if (int64_t k = getGroup().getSmallestSize(replicas).value_or(1); length % k)
    return error() << "expected a length that " << k
                   << " members divide, but got " << length;
  return success();
}

LogicalResult ChunkOp::verifySymbolUses(SymbolTableCollection &symbolTable) {
  if (!getBlocksAttr())
    return success();
  auto blocks =
      symbolTable.lookupNearestSymbolFrom<BlocksOp>(*this, getBlocksAttr());
  if (!blocks)
    return emitOpError() << "expected the name of a shoal.blocks, but got "
                         << getBlocksAttr();
  if (getBytes(getType()) > getBytes(blocks.getType()))
    return emitOpError() << "expected a chunk that fits a block of "
                         << blocks.getType() << ", but got " << getType();
  return success();
}

namespace {

/// Checks an op against the declaration of its chunk.
class UseCheck {
public:
  UseCheck(Operation *op, SymbolTableCollection &symbolTable)
      : op(op), chunk(symbolTable.lookupNearestSymbolFrom<ChunkOp>(
                    op, getUsedChunk(op))) {}

  LogicalResult exists() {
    if (chunk)
      return success();
    return op->emitOpError() << "expected the name of a shoal.chunk, but got "
                             << getUsedChunk(op);
  }

  LogicalResult shard(Type type) {
    if (failed(exists()))
      return failure();
    RankedTensorType expected = chunk.getShardType();
    if (!expected || expected == type)
      return success();
    return op->emitOpError()
           << "expected a shard of " << expected << ", but got " << type;
  }

  /// A null `type` is not checked.
  LogicalResult tensor(int64_t position, Type type) {
    if (failed(exists()))
      return failure();
    ArrayAttr tensors = chunk.getTensors();
    if (position >= std::ssize(tensors))
      return op->emitOpError() << "expected a position below " << tensors.size()
                               << ", but got " << position;
    Type expected = cast<TypeAttr>(tensors[position]).getValue();
    if (!type || type == expected)
      return success();
    return op->emitOpError() << "expected tensor " << position << " to be "
                             << expected << ", but got " << type;
  }

  LogicalResult allTensors(TypeRange types) {
    if (types.size() != chunk.getTensors().size())
      return op->emitOpError() << "expected " << chunk.getTensors().size()
                               << " tensors, but got " << types.size();
    for (auto [position, type] : llvm::enumerate(types))
      if (failed(tensor(position, type)))
        return failure();
    return success();
  }

private:
  Operation *op;
  ChunkOp chunk;
};

} // namespace

LogicalResult
ChunkPackOp::verifySymbolUses(SymbolTableCollection &symbolTable) {
  UseCheck check(*this, symbolTable);
  return failure(failed(check.shard(getType())) ||
                 failed(check.allTensors(getOperandTypes())));
}

LogicalResult
ChunkAccessOp::verifySymbolUses(SymbolTableCollection &symbolTable) {
  return UseCheck(*this, symbolTable).shard(getShard().getType());
}

LogicalResult
ChunkReadOp::verifySymbolUses(SymbolTableCollection &symbolTable) {
  return UseCheck(*this, symbolTable).tensor(getPosition(), getType());
}

LogicalResult
ChunkMoveOp::verifySymbolUses(SymbolTableCollection &symbolTable) {
  if (!symbolizeTensorState(getState()))
    return emitOpError() << "expected one of the states "
                         << llvm::join(ArrayRef(stateNames), ", ")
                         << ", but got " << getState();
  return UseCheck(*this, symbolTable).tensor(getPosition(), nullptr);
}

LogicalResult
ChunkWriteOp::verifySymbolUses(SymbolTableCollection &symbolTable) {
  return UseCheck(*this, symbolTable)
      .tensor(getPosition(), getTensor().getType());
}

LogicalResult
ChunkReleaseOp::verifySymbolUses(SymbolTableCollection &symbolTable) {
  return UseCheck(*this, symbolTable).exists();
}

LogicalResult
ChunkReduceOp::verifySymbolUses(SymbolTableCollection &symbolTable) {
  return UseCheck(*this, symbolTable).shard(getType());
}

} // namespace mlir::shoal
