#include "Records.h"
#include "DeviceOps.h"
#include "Matmul.h"
#include "shoal/Analysis/SourceLocation.h"
#include "shoal/Runtime/Abi.h"

#include "llvm/ADT/TypeSwitch.h"

#include <bit>

namespace mlir::shoal {

template <typename Record>
static auto toWords(const Record &record) {
  return std::bit_cast<std::array<int64_t, sizeof(Record) / 8>>(record);
}

static ShoalScalar getScalar(Type type) {
  if (type.isBF16())
    return ShoalBF16;
  switch (type.getIntOrFloatBitWidth()) {
  case 8:
    return ShoalI8;
  case 16:
    return type.isInteger() ? ShoalI16 : ShoalF16;
  case 32:
    return type.isInteger() ? ShoalI32 : ShoalF32;
  default:
    return type.isInteger() ? ShoalI64 : ShoalF64;
  }
}

static ShoalOp getOp(Operation *call) {
  return llvm::TypeSwitch<Operation *, ShoalOp>(call)
      .Case([](nccl::AllReduceOp) { return ShoalAllReduce; })
      .Case([](nccl::ReduceOp) { return ShoalReduce; })
      .Case([](nccl::BroadcastOp) { return ShoalBroadcast; })
      .Case([](nccl::ReduceScatterOp) { return ShoalReduceScatter; })
      .Case([](nccl::AllGatherOp) { return ShoalAllGather; })
      .Case([](nccl::AllToAllOp) { return ShoalAllToAll; })
      .Case([](nccl::SendOp) { return ShoalSend; })
      .Case([](nccl::RecvOp) { return ShoalRecv; })
      .DefaultUnreachable("a call that the runtime does not have");
}

static ShoalKind getKind(nccl::Kind kind) {
  static_assert(nccl::getMaxEnumValForKind() == ShoalMinimum,
                "the dialect numbers its kinds as the runtime does");
  return static_cast<ShoalKind>(kind);
}

static ShoalBlocks getBlocks(OpOperand *buffer, int64_t ranks) {
  ArrayRef<int64_t> shape;
  if (buffer)
    shape = cast<MemRefType>(buffer->get().getType()).getShape();
  if (shape.size() != 3)
    return {};
  return {llvm::divideCeilSigned(shape[1], ranks) * shape[2],
          shape[1] * shape[2]};
}

Records::Records(ModuleOp module)
    : globals(module), replicas(getReplicas(module).value_or(1)) {
  for (auto [index, op] :
       llvm::enumerate(module.getOps<nccl::CommunicatorOp>()))
    communicators[op.getSymNameAttr()] = {
        int64_t(index), op.getGroup().getLargestSize(replicas)};
}

LLVM::GlobalOp Records::addCall(nccl::Call call) {
  Communicator on = communicators.at(call.getCommunicatorAttr().getAttr());
  auto words = toWords(
      ShoalCall{.op = getOp(call),
                .scalar = getScalar(call.getElementType()),
                .kind = getKind(call.findKind().value_or(nccl::Kind::Sum)),
                .communicator = on.index,
                .count = call.getCount(),
                .sendBlocks = getBlocks(call.findSend(), on.ranks),
                .recvBlocks = getBlocks(call.findRecv(), on.ranks),
                .location = nullptr});
  static_assert(offsetof(ShoalCall, location) + 8 == sizeof(ShoalCall));
  return globals.addWordsAndText(call.getLoc(), "call",
                                 ArrayRef(words).drop_back(),
                                 describeLocation(call.getLoc()));
}

LLVM::GlobalOp Records::addMatmul(linalg::BatchMatmulOp matmul) {
  auto type = [&](unsigned operand) {
    return cast<MemRefType>(matmul->getOperand(operand).getType());
  };
  auto strides = [&](unsigned operand) {
    SmallVector<int64_t> all = getStrides(type(operand));
    return ShoalStrides{all[0], all[1], all[2]};
  };
  auto accumulate = matmul->getAttrOfType<BoolAttr>(accumulateAttrName);
  ShoalScalar scalar = matmul->hasAttr(noTf32AttrName)
                           ? ShoalFullF32
                           : getScalar(type(0).getElementType());
  return globals.addWords(
      matmul.getLoc(), "matmul",
      toWords(ShoalMatmul{.scalar = scalar,
                          .accumulate = accumulate.getValue(),
                          .batch = type(2).getDimSize(0),
                          .m = type(2).getDimSize(1),
                          .n = type(2).getDimSize(2),
                          .k = type(0).getDimSize(2),
                          .a = strides(0),
                          .b = strides(1),
                          .c = strides(2)}));
}

LLVM::GlobalOp Records::addLaunch(Operation *call) {
  return globals.addWordsAndText(
      call->getLoc(), "launch",
      call->getAttrOfType<DenseI64ArrayAttr>(launchAttrName).asArrayRef(),
      describeLocation(call->getLoc()));
}

LLVM::GlobalOp Records::getRanks(RankOp rank) {
  LLVM::GlobalOp &table = rankTables[rank.getGroup()];
  if (table)
    return table;
  SmallVector<int64_t> ranks(replicas);
  for (const std::vector<int32_t> &group : rank.getGroup().getGroups(replicas))
    for (auto [position, member] : llvm::enumerate(group))
      ranks[member] = position;
  return table = globals.addWords(rank.getLoc(), "ranks", ranks);
}

} // namespace mlir::shoal
