#include "shoal/Analysis/Preconditions.h"

#include "shoal/Dialect/Shoal/GradOps.h"

#include "mlir/IR/TypeUtilities.h"

namespace mlir::shoal {

LogicalResult verifyValueType(Type type,
                              function_ref<InFlightDiagnostic()> emitError) {
  if (Type element = getElementTypeOrSelf(type);
      element.isInteger() && !element.isSignlessInteger())
    return emitError() << "expected signless integers, but got " << type
                       << "; run shoal-legalize-input first";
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

LogicalResult requireTensorProgram(func::FuncOp function,
                                   bool allowGradientOps) {
  DenseSet<Type> seen;
  auto isValid = [&](Value value) {
    return !seen.insert(value.getType()).second ||
           succeeded(verifyValueType(
               value.getType(), [&] { return emitError(value.getLoc()); }));
  };
  if (!llvm::all_of(function.getArguments(), isValid))
    return failure();
  WalkResult walk = function.getBody().walk([&](Operation *op) -> WalkResult {
    if (isa<CallOpInterface>(op) ||
        (!allowGradientOps && isa<GradOp, RecomputeOp, CustomGradOp>(op)))
      return op->emitOpError()
             << "is still a call; run shoal-inline and shoal-grad first";
    bool isExit = op->getParentOp() == function && !op->getNextNode();
    if (op->getNumSuccessors() > 0 || !op->getBlock()->isEntryBlock() ||
        (isExit && !isa<func::ReturnOp>(op)))
      return op->emitOpError()
             << "expected one block that returns, with scf for control flow";
    return success(llvm::all_of(op->getResults(), isValid));
  });
  return failure(walk.wasInterrupted());
}

} // namespace mlir::shoal
