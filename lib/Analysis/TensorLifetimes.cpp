#include "shoal/Analysis/TensorLifetimes.h"
#include "shoal/Dialect/Shoal/Shoal.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::shoal {

bool isReshape(Operation *op) {
  return isa_and_present<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op);
}

Value getReshapeSource(Value tensor) {
  while (isReshape(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  return tensor;
}

Value skipReshapes(Value tensor) {
  while (isReshape(tensor.getDefiningOp()) || tensor.getDefiningOp<BarrierOp>())
    tensor = tensor.getDefiningOp()->getOperand(
        cast<OpResult>(tensor).getResultNumber());
  return tensor;
}

Value getOwner(Value tensor) {
  tensor = skipReshapes(tensor);
  while (auto slice = tensor.getDefiningOp<tensor::ExtractSliceOp>())
    tensor = skipReshapes(slice.getSource());
  return tensor;
}

TensorLifetimes::TensorLifetimes(Operation *function) {
  function->walk<WalkOrder::PreOrder>([&](Operation *op) {
    for (Value operand : op->getOperands()) {
      if (!isa<TensorType>(operand.getType()))
        continue;
      Value owner = getOwner(operand);
      for (Operation *user = op; user != function; user = user->getParentOp()) {
        lastUses[{owner, user->getBlock()}] = user;
        if (user->getBlock() == owner.getParentBlock())
          break;
      }
    }
  });
}

bool TensorLifetimes::isUsedInside(Value owner, Operation *op) const {
  return llvm::any_of(op->getRegions(), [&](Region &region) {
    return !region.empty() && getLastUse(owner, &region.front());
  });
}

bool TensorLifetimes::isDeadAfter(Value owner, Operation *op) const {
  for (;; op = op->getParentOp()) {
    Operation *last = getLastUse(owner, op->getBlock());
    if (last && op->isBeforeInBlock(last))
      return false;
    if (op->getBlock() == owner.getParentBlock())
      return true;
    if (!isa<scf::IfOp, scf::IndexSwitchOp>(op->getParentOp()))
      return false;
  }
}

} // namespace mlir::shoal
