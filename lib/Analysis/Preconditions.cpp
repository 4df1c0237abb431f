#include "shoal/Analysis/Preconditions.h"

#include "shoal/Dialect/Shoal/GradOps.h"

namespace mlir::shoal {

LogicalResult verifyValueType(Type type,
                              function_ref<InFlightDiagnostic()> emitError) {
  if (auto tensor = dyn_cast<TensorType>(type))
    return verifyShapedType(tensor, emitError);
  // A scalar may have any width on its way between two tensors.
  if (getRuntimeType(type) ||
      (type.isSignlessInteger() && type.getIntOrFloatBitWidth() > 0 &&
       type.getIntOrFloatBitWidth() <= 64))
    return success();
  return emitError() << "expected a tensor, a signless integer of up to 64 "
                        "bits or a scalar that tensors can hold, but got "
                     << type;
}

/// Checks the first value of each type.
static LogicalResult checkTypes(func::FuncOp function,
                                function_ref<LogicalResult(Value)> check) {
  DenseSet<Type> seen;
  auto pass = [&](ValueRange values) {
    return llvm::all_of(values, [&](Value value) {
      return !seen.insert(value.getType()).second || succeeded(check(value));
    });
  };
  WalkResult walk = function.walk([&](Block *block) -> WalkResult {
    return success(pass(block->getArguments()) &&
                   llvm::all_of(*block, [&](Operation &op) {
                     return pass(op.getResults());
                   }));
  });
  return failure(walk.wasInterrupted());
}

LogicalResult requireTensorProgram(func::FuncOp function,
                                   bool allowGradientOps) {
  WalkResult walk = function.getBody().walk([&](Operation *op) -> WalkResult {
    if (isa<CallOpInterface>(op) ||
        (!allowGradientOps && isa<GradOp, RecomputeOp, CustomGradOp>(op)))
      return op->emitOpError()
             << "is still a call; run shoal-inline and shoal-grad first";
    bool isExit = op->getParentOp() == function && !op->getNextNode();
    if (op->getNumSuccessors() > 0 || !op->getBlock()->isEntryBlock() ||
        (isExit && !isa<func::ReturnOp>(op)))
      return op->emitOpError() << "expected one block that returns, with scf "
                                  "for control flow";
    return WalkResult::advance();
  });
  if (walk.wasInterrupted())
    return failure();
  return checkTypes(function, [](Value value) {
    return verifyValueType(value.getType(),
                           [&] { return emitError(value.getLoc()); });
  });
}

LogicalResult requireStaticBuffers(func::FuncOp function) {
  return checkTypes(function, [](Value value) -> LogicalResult {
    if (!isa<BaseMemRefType>(value.getType()) || isBuffer(value.getType()))
      return success();
    return emitError(value.getLoc())
           << "expected a buffer with a static shape, static strides and no "
              "offset, but got "
           << value.getType();
  });
}

} // namespace mlir::shoal
