#include "GlobalCache.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::shoal {

FlatSymbolRefAttr GlobalCache::add(Operation *symbol) {
  return FlatSymbolRefAttr::get(symbols.insert(symbol, front));
}

FlatSymbolRefAttr GlobalCache::getCommunicator(Grouped op) {
  GroupAttr group = op.getGroup().getCanonical(getReplicas(op).value_or(1));
  std::string name = "communicator" + std::to_string(communicators.size());
  FlatSymbolRefAttr &symbol = communicators[group];
  if (!symbol) {
    OpBuilder detached(module.getContext());
    symbol =
        add(nccl::CommunicatorOp::create(detached, op.getLoc(), name, group));
  }
  return symbol;
}

Value GlobalCache::getConstant(BufferBuilder &builder, ElementsAttr value) {
  MemRefType type = getContiguousType(value.getShapedType());
  std::string name = "constant" + std::to_string(constants.size());
  FlatSymbolRefAttr &symbol = constants[value];
  if (!symbol) {
    OpBuilder detached(module.getContext());
    symbol = add(memref::GlobalOp::create(
        detached, builder.getLoc(), name, detached.getStringAttr("private"),
        type, value, /*constant=*/true, /*alignment=*/nullptr));
  }
  return memref::GetGlobalOp::create(builder, type, symbol);
}

} // namespace mlir::shoal
