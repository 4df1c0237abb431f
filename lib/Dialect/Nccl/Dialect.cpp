/// \file
/// The dialect's registration, and what its ops can be asked.

#include "shoal/Dialect/Nccl/Nccl.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include "shoal/Dialect/Nccl/NcclDialect.cpp.inc"
#include "shoal/Dialect/Nccl/NcclEnums.cpp.inc"
#include "shoal/Dialect/Nccl/NcclInterfaces.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "shoal/Dialect/Nccl/NcclAttrs.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "shoal/Dialect/Nccl/NcclTypes.cpp.inc"

namespace mlir::nccl {

void NcclDialect::initialize() {
  addAttributes<ExtensionsAttr>();
  addTypes<RequestType>();
  addOperations<
#define GET_OP_LIST
#include "shoal/Dialect/Nccl/NcclOps.cpp.inc"
      >();
}

LogicalResult NcclDialect::verifyOperationAttribute(Operation *op,
                                                    NamedAttribute attr) {
  if (isa<ModuleOp>(op) && attr.getName() == extensionsAttrName &&
      isa<ExtensionsAttr>(attr.getValue()))
    return success();
  return emitError(op->getLoc())
         << "expected nccl.extensions = #nccl.extensions<...> on a module, but "
            "got "
         << attr.getName().strref() << " = " << attr.getValue() << " on '"
         << op->getName() << "'";
}

bool hasExtensions(Operation *op, Extensions wanted) {
  Operation *module = isa<ModuleOp>(op) ? op : op->getParentOfType<ModuleOp>();
  auto declared =
      module ? module->getAttrOfType<ExtensionsAttr>(extensionsAttrName)
             : nullptr;
  return bitEnumContainsAll(declared ? declared.getValue() : Extensions::None,
                            wanted);
}

Kind getKindFor(shoal::Kind kind, Type type) {
  switch (kind) {
  case shoal::Kind::Add:
    return Kind::Sum;
  case shoal::Kind::Mean:
    return Kind::Avg;
  case shoal::Kind::Mul:
    return Kind::Prod;
  case shoal::Kind::Min:
    return isa<FloatType>(type) ? Kind::Minimum : Kind::Min;
  case shoal::Kind::Max:
    return isa<FloatType>(type) ? Kind::Maximum : Kind::Max;
  case shoal::Kind::SquareAdd:
    return Kind::SquareSum;
  case shoal::Kind::UMin:
    return Kind::UMin;
  case shoal::Kind::UMax:
    return Kind::UMax;
  case shoal::Kind::And:
    return type.isInteger(1) ? Kind::UMin : Kind::And;
  case shoal::Kind::Or:
    return type.isInteger(1) ? Kind::UMax : Kind::Or;
  }
  llvm_unreachable("unknown kind");
}

Extensions getExtensionsFor(Kind kind) {
  switch (kind) {
  case Kind::And:
  case Kind::Or:
    return Extensions::Bitwise;
  case Kind::SquareSum:
    return Extensions::SquareSum;
  case Kind::Maximum:
  case Kind::Minimum:
    return Extensions::KeepNan;
  default:
    return Extensions::None;
  }
}

bool isLaunch(Operation *op) {
  return isa<GroupOp>(op) || (isa<Call>(op) && !op->getParentOfType<GroupOp>());
}

shoal::GroupAttr getGroup(Call call, SymbolTableCollection &symbols) {
  auto communicator = symbols.lookupNearestSymbolFrom<CommunicatorOp>(
      call, call.getCommunicatorAttr());
  return communicator ? communicator.getGroup() : nullptr;
}

int64_t getRanks(Call call, SymbolTableCollection &symbols) {
  return getGroup(call, symbols)
      .getLargestSize(shoal::getReplicas(call).value_or(1));
}

int64_t getLargerBytes(Call call, int64_t ranks) {
  return (call.movesBlocks() ? ranks : 1) * call.getCount() *
         shoal::getElementBytes(call.getElementType());
}

SmallVector<OpOperand *, 2> Call::getBuffers() {
  SmallVector<OpOperand *, 2> buffers = {findSend(), findRecv()};
  llvm::erase(buffers, nullptr);
  return buffers;
}

bool Call::movesBlocks() {
  return llvm::any_of(getBuffers(),
                      [&](OpOperand *buffer) { return hasBlocks(*buffer); });
}

Type Call::getElementType() {
  return cast<MemRefType>(getBuffers().front()->get().getType())
      .getElementType();
}

void WaitOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  effects.emplace_back(MemoryEffects::Write::get(), OrderResource::get());
  if (Operation *launch = getRequest().getDefiningOp())
    launch->walk([&](Call call) {
      if (OpOperand *send = call.findSend())
        effects.emplace_back(MemoryEffects::Read::get(), send);
      if (OpOperand *recv = call.findRecv())
        effects.emplace_back(MemoryEffects::Write::get(), recv);
    });
}

} // namespace mlir::nccl
