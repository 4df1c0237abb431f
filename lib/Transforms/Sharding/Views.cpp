#include "Views.h"
#include "Flat.h"

#include "shoal/Analysis/TensorLifetimes.h"

namespace mlir::shoal {

Value getView(OpOperand &use) {
  Operation *op = use.getOwner();
  if (isReshape(op) ||
      isa<tensor::ExtractSliceOp, VaryOp, AssumeSharedOp, BarrierOp>(op))
    return op->getResult(use.getOperandNumber());
  auto kernel = dyn_cast<linalg::GenericOp>(op);
  if (!kernel || op->getNumOperands() != 2 || !kernel.isDpsInput(&use) ||
      !isElementwise(kernel))
    return nullptr;
  bool onlyCasts = llvm::all_of(
      kernel.getBody()->without_terminator(),
      [](Operation &inner) { return isa<CastOpInterface>(inner); });
  return onlyCasts ? op->getResult(0) : nullptr;
}

void forEachRead(OpOperand &use, function_ref<void(OpOperand &)> visit) {
  Value view = getView(use);
  if (!view)
    return visit(use);
  for (OpOperand &next : view.getUses())
    forEachRead(next, visit);
}

} // namespace mlir::shoal
