/// \file
/// The dialect's registration, and the code that ODS generates for it.

#include "shoal/Dialect/Shoal/Shoal.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/Transforms/InliningUtils.h"
#include "llvm/ADT/TypeSwitch.h"

#include "shoal/Dialect/Shoal/ShoalDialect.cpp.inc"
#include "shoal/Dialect/Shoal/ShoalEnums.cpp.inc"
#include "shoal/Dialect/Shoal/ShoalInterfaces.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "shoal/Dialect/Shoal/ShoalAttrs.cpp.inc"
#define GET_OP_CLASSES
#include "shoal/Dialect/Shoal/ShoalOps.cpp.inc"

namespace mlir::shoal {
namespace {

struct InlineAnywhere final : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;
  bool isLegalToInline(Operation *, Region *, bool,
                       IRMapping &) const override {
    return true;
  }
};

} // namespace

void ShoalDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "shoal/Dialect/Shoal/ShoalAttrs.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "shoal/Dialect/Shoal/ShoalOps.cpp.inc"
      >();
  addInterfaces<InlineAnywhere>();
}

Operation *ShoalDialect::materializeConstant(OpBuilder &builder,
                                             Attribute value, Type type,
                                             Location loc) {
  return arith::ConstantOp::materialize(builder, value, type, loc);
}

std::optional<int64_t> getReplicas(Operation *op) {
  while (op && !isa<ModuleOp>(op))
    op = op->getParentOp();
  auto count = op ? op->getAttrOfType<IntegerAttr>(replicasAttrName) : nullptr;
  return count ? count.getValue().trySExtValue() : std::nullopt;
}

} // namespace mlir::shoal
