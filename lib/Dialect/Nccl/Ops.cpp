/// \file
/// The ops' syntax, and the verifiers that hold them to NCCL's limits.

#include "shoal/Dialect/Nccl/Nccl.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

namespace mlir::nccl {

static ParseResult parseAsync(OpAsmParser &parser, Type &request) {
  if (succeeded(parser.parseOptionalKeyword("async")))
    request = RequestType::get(parser.getContext());
  return success();
}

static void printAsync(OpAsmPrinter &printer, Operation *, Type request) {
  if (request)
    printer << " async";
}

/// Fails unless the module declares `extension`, which `what` calls for.
static LogicalResult require(Operation *op, Extensions extension,
                             const Twine &what) {
  if (hasExtensions(op, extension))
    return success();
  return op->emitOpError() << "expected only what NCCL offers, but got " << what
                           << ", which needs the extension '"
                           << stringifyExtensions(extension) << "'";
}

static LogicalResult verifyRequest(Operation *launch, Value request) {
  if (!request)
    return success();
  if (launch->getParentOfType<GroupOp>())
    return launch->emitOpError()
           << "expected no 'async' inside a group, which starts as one";
  if (request.hasOneUse() && isa<WaitOp>(*request.user_begin()) &&
      request.user_begin()->getBlock() == launch->getBlock())
    return success();
  return launch->emitOpError() << "expected its request to have one use, an "
                                  "nccl.wait in the same block";
}

static LogicalResult verifyKind(Call call, Kind kind) {
  Type type = call.getElementType();
  bool forIntegers =
      llvm::is_contained({Kind::UMax, Kind::UMin, Kind::And, Kind::Or}, kind);
  bool forFloats = kind == Kind::Maximum || kind == Kind::Minimum;
  if (type.isInteger() ? forFloats : forIntegers)
    return call.emitOpError()
           << "expected " << (forFloats ? "floats" : "integers")
           << " for the kind " << stringifyKind(kind) << ", but got " << type;
  return require(call, getExtensionsFor(kind),
                 "the kind " + stringifyKind(kind));
}

static LogicalResult verifyBuffer(Call call, OpOperand &buffer) {
  auto type = cast<MemRefType>(buffer.get().getType());
  Type element = type.getElementType();
  if (element != call.getElementType())
    return call.emitOpError()
           << "expected buffers of one element type, but got "
           << call.getElementType() << " and " << element;
  if (!element.isSignlessInteger(8) && !element.isSignlessInteger(16) &&
      !element.isSignlessInteger(32) && !element.isSignlessInteger(64) &&
      !isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(element))
    return call.emitOpError()
           << "expected elements of i8, i32, i64, f16, bf16, f32 or f64, but "
              "got "
           << element;
  if (element.isInteger(16) && failed(require(call, Extensions::Int16, "i16")))
    return failure();

  bool isCut = type.getRank() == 3 && call.hasBlocks(buffer);
  if (!shoal::isBuffer(type) || !shoal::isContiguous(type) ||
      (type.getRank() != 1 && !isCut))
    return call.emitOpError()
           << "expected a flat, contiguous buffer, but got " << type;
  return isCut ? require(call, Extensions::Cuts, "a 3-D buffer") : success();
}

static LogicalResult verifyCall(Call call) {
  bool anyCut = false;
  for (OpOperand *buffer : call.getBuffers()) {
    if (failed(verifyBuffer(call, *buffer)))
      return failure();
    anyCut |= cast<MemRefType>(buffer->get().getType()).getRank() == 3;
  }
  if (call.findOffset() && !anyCut)
    return call.emitOpError()
           << "expected an offset only with a 3-D buffer, but got flat ones";
  if (std::optional<Kind> kind = call.findKind();
      kind && failed(verifyKind(call, *kind)))
    return failure();
  return verifyRequest(call, call.getRequest());
}

static LogicalResult verifySize(Call call, OpOperand &buffer, int64_t ranks) {
  auto type = cast<MemRefType>(buffer.get().getType());
  int64_t count = call.getCount();
  if (type.getRank() == 3) {
    int64_t block = ShapedType::getNumElements(
        shoal::getPieceShape(type.getShape(), 1, ranks));
    Value offset = call.findOffset();
    int64_t first = offset ? getConstantIntValue(offset).value_or(0) : 0;
    if (first >= 0 && first <= block - count)
      return success();
    return call.emitOpError()
           << "expected to stay within blocks of " << block
           << " elements, but got " << count << " from offset " << first;
  }
  int64_t blocks = call.hasBlocks(buffer) ? ranks : 1;
  if (type.getNumElements() % blocks == 0 &&
      type.getNumElements() / blocks == count)
    return success();
  return call.emitOpError()
         << "expected a " << (&buffer == call.findSend() ? "send" : "receive")
         << " buffer of " << blocks << " x " << count << " elements, but got "
         << type.getNumElements();
}

static LogicalResult verifyAgainstCommunicator(Call call,
                                               SymbolTableCollection &symbols) {
  shoal::GroupAttr group = getGroup(call, symbols);
  if (!group)
    return call.emitOpError() << "expected the name of an nccl.communicator, "
                                 "but got "
                              << call.getCommunicatorAttr();
  int64_t ranks = group.getSmallestSize(shoal::getReplicas(call)).value_or(1);
  for (OpOperand *buffer : call.getBuffers()) {
    if (call.hasBlocks(*buffer) && group.isRagged())
      return call.emitOpError()
             << "expected groups of one size, but got " << group;
    if (failed(verifySize(call, *buffer, ranks)))
      return failure();
  }
  Value peer = call.findPeer();
  int64_t rank = peer ? getConstantIntValue(peer).value_or(0) : 0;
  if (rank < 0 || rank >= ranks)
    return call.emitOpError()
           << "expected a rank from 0 to " << ranks - 1 << ", but got " << rank;
  return success();
}

LogicalResult CommunicatorOp::verify() {
  std::optional<int64_t> replicas = shoal::getReplicas(*this);
  if (!replicas)
    return emitOpError() << "expected a module with shoal.replicas";
  return getGroup().verifyFor(*replicas, [&] { return emitOpError(); });
}

LogicalResult GroupOp::verifyRegions() {
  WalkResult walk = getBody()->walk([&](Operation *op) {
    if (isa<Call, scf::IfOp>(op) || isMemoryEffectFree(op))
      return WalkResult::advance();
    op->emitOpError() << "expected only calls, scf.if and ops without effects "
                         "in an nccl.group";
    return WalkResult::interrupt();
  });
  return walk.wasInterrupted() ? failure() : verifyRequest(*this, getRequest());
}

} // namespace mlir::nccl

#define GET_OP_CLASSES
#include "shoal/Dialect/Nccl/NcclOps.cpp.inc"
