#include "Calls.h"
#include "shoal/Dialect/Shoal/Pinned.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::shoal {
namespace {

/// The element type that a call sees. Complex numbers are reduced as their
/// parts, and what NCCL has no type for is moved as bytes.
Type getCarrier(Collective op) {
  Builder builder(op.getContext());
  Type type = op.getInput().getType().getElementType();
  if (auto complex = dyn_cast<ComplexType>(type))
    return complex.getElementType();
  if (type.isIndex())
    return builder.getI64Type();
  if (type.getIntOrFloatBitWidth() <= 8 ||
      (type.isInteger(16) && !isa<Reduction>(*op)))
    return builder.getI8Type();
  return type;
}

class CallBuilder {
public:
  CallBuilder(BufferBuilder &builder, GlobalCache &globals, Collective op,
              Value input, Value output)
      : builder(builder), globals(globals), op(op), input(input),
        output(output), communicator(globals.getCommunicator(op)),
        carrier(getCarrier(op)), k(op.getGroupSize()) {}

  void build(AllReduceOp) {
    create<nccl::AllReduceOp>(count(input), kind(), flat(input), flat(output));
  }

  void build(ReduceScatterOp op) {
    create<nccl::ReduceScatterOp>(count(output), kind(),
                                  blocks(input, op.getDim()), flat(output),
                                  Value());
  }

  void build(AllGatherOp op) {
    create<nccl::AllGatherOp>(count(input), flat(input),
                              blocks(output, op.getDim()), Value());
  }

  void build(AllToAllOp op) {
    create<nccl::AllToAllOp>(count(input) / k, blocks(input, op.getSplit()),
                             blocks(output, op.getConcat()), Value());
  }

  void build(BroadcastOp, Value root) {
    create<nccl::BroadcastOp>(count(input), flat(input), flat(output), root);
  }

  void build(ReduceOp, Value root) {
    create<nccl::ReduceOp>(count(input), kind(), flat(input), flat(output),
                           root);
    onlyIf(compare(arith::CmpIPredicate::ne, rank(), root),
           [&] { clearOutput(); });
  }

  void build(PermuteOp op) {
    SmallVector<int64_t> receivers(k, nobody), senders(k, nobody);
    for (auto [from, to] : op.getMoves()) {
      receivers[from] = to;
      senders[to] = from;
    }
    Value receiver = lookUp(receivers), sender = lookUp(senders);
    Value send = flat(input), recv = flat(output);
    bool allTakePart = std::ssize(op.getPairs()) == k;
    auto withPeer = [&](Value peer, function_ref<void()> call) {
      if (allTakePart)
        return call();
      onlyIf(compare(arith::CmpIPredicate::ne, peer, builder.index(nobody)),
             call);
    };

    auto group = nccl::GroupOp::create(builder, Type());
    builder.createBlock(&group.getRegion());
    withPeer(receiver,
             [&] { create<nccl::SendOp>(count(input), send, receiver); });
    withPeer(sender, [&] { create<nccl::RecvOp>(count(input), recv, sender); });
    builder.setInsertionPointAfter(group);
    if (!allTakePart)
      onlyIf(compare(arith::CmpIPredicate::eq, sender, builder.index(nobody)),
             [&] { clearOutput(); });
  }

private:
  static constexpr int64_t nobody = -1;

  template <typename Call, typename... Own>
  void create(int64_t count, Own... own) {
    Operation *call =
        Call::create(builder, Type(), own..., count, communicator.getValue());
    if (Attribute pin = op->getAttr(pinnedAttrName))
      call->setAttr(pinnedAttrName, pin);
  }

  nccl::Kind kind() {
    return nccl::getKindFor(cast<Reduction>(*op).getKind(),
                            op.getInput().getType().getElementType());
  }

  int64_t count(Value buffer) const {
    return getBytes(getMemRefType(buffer)) / getElementBytes(carrier);
  }

  Value flat(Value buffer) {
    return builder.view(buffer, MemRefType::get({count(buffer)}, carrier));
  }

  /// The buffer that is cut along `dim`: flat if NCCL can take it so.
  Value blocks(Value buffer, std::optional<int64_t> dim) {
    CutShape shape(getMemRefType(buffer).getShape(), dim);
    if (shape.hasPlainPieces(k))
      return flat(buffer);
    int64_t inner = count(buffer) / (shape.outer * shape.size);
    return builder.view(
        buffer, MemRefType::get({shape.outer, shape.size, inner}, carrier));
  }

  Value rank() { return RankOp::create(builder, op.getGroup()); }

  /// This rank's entry of `table`.
  Value lookUp(ArrayRef<int64_t> table) {
    Value buffer =
        globals.getConstant(builder, builder.getIndexTensorAttr(table));
    return memref::LoadOp::create(builder, buffer, rank());
  }

  Value compare(arith::CmpIPredicate predicate, Value left, Value right) {
    return arith::CmpIOp::create(builder, predicate, left, right);
  }

  void onlyIf(Value condition, function_ref<void()> body) {
    scf::IfOp::create(builder, condition, [&](OpBuilder &, Location) {
      body();
      scf::YieldOp::create(builder);
    });
  }

  void clearOutput() {
    Value zero =
        arith::ConstantOp::create(builder, builder.getZeroAttr(carrier));
    linalg::FillOp::create(builder, zero, flat(output));
  }

  BufferBuilder &builder;
  GlobalCache &globals;
  Collective op;
  Value input, output;
  FlatSymbolRefAttr communicator;
  Type carrier;
  int64_t k;
};

} // namespace

void buildCalls(BufferBuilder &builder, GlobalCache &globals, Collective op,
                Value input, Value output, Value root) {
  CallBuilder calls(builder, globals, op, input, output);
  TypeSwitch<Operation *>(op)
      .Case<AllReduceOp, ReduceScatterOp, AllGatherOp, AllToAllOp, PermuteOp>(
          [&](auto collective) { calls.build(collective); })
      .Case<BroadcastOp, ReduceOp>(
          [&](auto collective) { calls.build(collective, root); });
}

} // namespace mlir::shoal
