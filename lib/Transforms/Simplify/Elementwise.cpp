#include "Elementwise.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::shoal {

static bool isArithmetic(Operation *op) {
  return op && isa<arith::ArithDialect>(op->getDialect()) &&
         op->hasTrait<OpTrait::Elementwise>() && op->getNumResults() == 1;
}

std::optional<Elementwise> Elementwise::match(Operation *op) {
  if (!op || op->getNumResults() != 1 ||
      !isa<RankedTensorType>(op->getResult(0).getType()))
    return std::nullopt;
  Elementwise found = {op, {}};
  if (isArithmetic(op)) {
    for (Value operand : op->getOperands())
      found.operands.push_back({operand, isa<TensorType>(operand.getType())});
    return found;
  }

  auto kernel = dyn_cast<linalg::LinalgOp>(op);
  if (!kernel ||
      !kernel.getMatchingIndexingMap(kernel.getDpsInitOperand(0)).isIdentity())
    return std::nullopt;
  Block *body = kernel.getBlock();
  found.arithmetic = body->getTerminator()->getOperand(0).getDefiningOp();
  if (!isArithmetic(found.arithmetic) ||
      !llvm::all_of(body->without_terminator(), [&](Operation &inner) {
        return &inner == found.arithmetic || isa<arith::ConstantOp>(inner);
      }))
    return std::nullopt;
  for (Value element : found.arithmetic->getOperands()) {
    auto argument = dyn_cast<BlockArgument>(element);
    if (!argument || argument.getOwner() != body) {
      found.operands.push_back({element, false});
      continue;
    }
    OpOperand *operand = &op->getOpOperand(argument.getArgNumber());
    found.operands.push_back(
        {operand->get(),
         isa<TensorType>(operand->get().getType()) &&
             kernel.getMatchingIndexingMap(operand).isIdentity()});
  }
  return found;
}

std::optional<Elementwise> Elementwise::matchSum(Operation *op) {
  std::optional<Elementwise> sum = match(op);
  if (sum && sum->isSum() && sum->operands[0].isWhole &&
      sum->operands[1].isWhole)
    return sum;
  return std::nullopt;
}

bool Elementwise::isSum() const {
  return (subtracts() || isa<arith::AddFOp, arith::AddIOp>(arithmetic)) &&
         operands[0].value != operands[1].value;
}

bool Elementwise::subtracts() const {
  return isa<arith::SubFOp, arith::SubIOp>(arithmetic);
}

bool isOnlyFor(Value value, Operation *user) {
  return llvm::all_of(value.getUsers(),
                      [&](Operation *other) { return other == user; });
}

} // namespace mlir::shoal
