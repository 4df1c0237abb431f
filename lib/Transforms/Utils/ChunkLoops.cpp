#include "ChunkLoops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::shoal {

void forEachChunk(BufferBuilder &builder, int64_t total, int64_t step,
                  function_ref<void(ChunkRange)> body) {
  int64_t whole = total - total % step;
  if (whole == step) {
    body({builder.index(0), step});
  } else if (whole > 0) {
    auto loop = scf::ForOp::create(builder, builder.index(0),
                                   builder.index(whole), builder.index(step));
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(loop.getBody());
    body({loop.getInductionVar(), step});
  }
  if (whole < total)
    body({builder.index(whole), total - whole});
}

int64_t getChunkCount(nccl::Call call, int64_t ranks, int64_t limit) {
  if (nccl::getLargerBytes(call, ranks) <= limit)
    return call.getCount();
  int64_t elementBytes = getElementBytes(call.getElementType());
  int64_t bytes = limit / (call.movesBlocks() ? ranks : 1);
  // NCCL's fast path needs multiples of 16 bytes; cache lines like more.
  int64_t unit = bytes >= 4096 ? 256 : 16;
  return std::min(call.getCount(),
                  std::max(bytes - bytes % unit, unit) / elementBytes);
}

void narrow(nccl::Call call, int64_t ranks, ChunkRange chunk, Value send,
            Value recv) {
  BufferBuilder builder(call.getLoc(), call);
  Type element = call.getElementType();
  Value bytes = builder.scale(chunk.first, getElementBytes(element));
  bool needsOffset = false;

  for (OpOperand *operand : call.getBuffers()) {
    Value buffer = operand->get();
    bool isReceived = operand == call.findRecv();
    if (Value tile = isReceived ? recv : send) {
      operand->set(tile);
    } else if (!call.hasBlocks(*operand)) {
      operand->set(
          builder.view(buffer, MemRefType::get({chunk.count}, element), bytes));
    } else if (nccl::hasExtensions(call, nccl::Extensions::Cuts)) {
      if (MemRefType type = getMemRefType(buffer); type.getRank() == 1)
        operand->set(
            builder.viewAs(buffer, type.clone({1, type.getNumElements(), 1})));
      needsOffset = true;
    } else {
      // NCCL takes the count for the distance between blocks too, so the parts
      // of the blocks have to be brought together.
      MemRefType spread =
          getBufferType({ranks, chunk.count}, element, {call.getCount(), 1});
      Value parts = builder.view(buffer, spread, bytes);
      Value staged = builder.allocate(spread);
      operand->set(builder.view(
          staged, MemRefType::get({spread.getNumElements()}, element)));
      if (isReceived) {
        OpBuilder::InsertionGuard guard(builder);
        builder.setInsertionPointAfter(call);
        builder.copy(staged, parts);
      } else {
        builder.copy(parts, staged);
      }
    }
  }

  // The offset is the last operand of the calls that take one.
  if (Value offset = call.findOffset())
    call->getOpOperands().back().set(
        arith::AddIOp::create(builder, offset, chunk.first));
  else if (needsOffset)
    call->insertOperands(call->getNumOperands(), chunk.first);
  call.setCount(chunk.count);
}

} // namespace mlir::shoal
