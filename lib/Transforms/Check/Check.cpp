#include "shoal/Dialect/Shoal/Shoal.h"
#include "shoal/Transforms/Check/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_CHECKPASS
#include "shoal/Transforms/Check/Passes.h.inc"
namespace {

bool hasLowering(Operation *op) {
  constexpr StringLiteral dialects[] = {"arith", "complex", "linalg", "math",
                                        "scf",   "shoal",   "tensor"};
  constexpr StringLiteral ops[] = {"affine.apply", "affine.max", "affine.min",
                                   "cf.assert",    "func.func",  "func.return"};
  return op->isRegistered() &&
         !isa<arith::ScalingExtFOp, arith::ScalingTruncFOp>(op) &&
         (llvm::is_contained(dialects, op->getName().getDialectNamespace()) ||
          llvm::is_contained(ops, op->getName().getStringRef()));
}

LogicalResult checkType(Type type, Location loc) {
  if (auto tensor = dyn_cast<TensorType>(type))
    return verifyShapedType(tensor, [&] { return emitError(loc); });
  // A scalar may have any width on its way between two tensors.
  if (getRuntimeType(type) ||
      (type.isSignlessInteger() && type.getIntOrFloatBitWidth() > 0 &&
       type.getIntOrFloatBitWidth() <= 64))
    return success();
  return emitError(loc) << "expected a tensor, a signless integer of up to 64 "
                           "bits or a scalar that tensors can hold, but got "
                        << type;
}

struct CheckPass final : impl::CheckPassBase<CheckPass> {
  void runOnOperation() override {
    if (getOperation()->hasAttr(poolBytesAttrName)) {
      getOperation().emitError() << "expected a program on tensors, but got "
                                    "one that is lowered already";
      return signalPassFailure();
    }
    // Each kind of fault is reported once, at its first place.
    DenseSet<OperationName> seenOps;
    DenseSet<Type> seenTypes;
    auto checkValues = [&](ValueRange values) {
      for (Value value : values)
        if (seenTypes.insert(value.getType()).second &&
            failed(checkType(value.getType(), value.getLoc())))
          signalPassFailure();
    };

    getOperation()->walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (!hasLowering(op)) {
        if (seenOps.insert(op->getName()).second)
          op->emitError() << "expected a supported op of arith, complex, "
                             "linalg, math, scf, shoal or tensor, but got '"
                          << op->getName() << "', which has no lowering";
        signalPassFailure();
        return WalkResult::skip();
      }
      checkValues(op->getResults());
      for (Region &region : op->getRegions())
        checkValues(region.getArguments());
      return WalkResult::advance();
    });
    markAllAnalysesPreserved();
  }
};

} // namespace
} // namespace mlir::shoal
