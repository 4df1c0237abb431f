#include "shoal/Analysis/Sums.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::shoal {

static bool addsTo(OpOperand &total) {
  Operation *op = total.getOwner();
  unsigned position = total.getOperandNumber();
  return isa<arith::AddFOp, complex::AddOp>(op) ||
         (isa<arith::SubFOp, complex::SubOp>(op) && position == 0) ||
         (isa<math::FmaOp>(op) && position == 2);
}

/// The result of a select or a branch that `use` is one of two choices for.
static Value getChoice(OpOperand &use) {
  Operation *op = use.getOwner();
  if (isa<arith::SelectOp>(op))
    return op->getResult(0);
  if (isa<scf::YieldOp>(op) && isa<scf::IfOp>(op->getParentOp()))
    return op->getParentOp()->getResult(use.getOperandNumber());
  return nullptr;
}

namespace {
/// Follows a total through a body. A complex one may go in two parts.
struct Walk {
  enum Part { Real, Imaginary, Whole };

  /// Returns whether `use` only takes that part of the total further.
  bool follow(OpOperand &use, Part part) {
    Operation *op = use.getOwner();
    if (addsTo(use)) {
      additions.push_back(op);
      return totals.insert({op->getResult(0), part}).second;
    }
    if (isa<complex::ReOp, complex::ImOp>(op))
      return totals
          .insert({op->getResult(0), isa<complex::ReOp>(op) ? Real : Imaginary})
          .second;
    if (isa<complex::CreateOp>(op))
      return part == use.getOperandNumber() && join(op->getResult(0), Whole);
    Value choice = getChoice(use);
    return choice && join(choice, part);
  }

  /// A value with two sides is a total once both are.
  bool join(Value value, Part part) {
    auto [other, isFirst] = halfKnown.try_emplace(value, part);
    if (isFirst)
      return true;
    bool agrees = other->second == part;
    halfKnown.erase(other);
    totals.insert({value, part});
    return agrees;
  }

  llvm::MapVector<Value, Part> totals;
  DenseMap<Value, Part> halfKnown;
  SmallVector<Operation *> additions;
};
} // namespace

SmallVector<Operation *> getAdditions(linalg::LinalgOp op, OpOperand &output,
                                      bool mayStore) {
  Value first = op.getMatchingBlockArgument(&output);
  auto complex = dyn_cast<ComplexType>(first.getType());
  if (!(complex ? complex.getElementType() : first.getType()).isF32())
    return {};
  OpOperand *last = op.getMatchingYieldValue(&output);
  Walk walk;
  walk.totals.insert({first, Walk::Whole});
  for (size_t i = 0; i < walk.totals.size(); ++i) {
    auto [total, part] = walk.totals.begin()[i];
    bool storable = mayStore && (total == first || total == last->get());
    for (OpOperand &use : total.getUses()) {
      bool ends =
          &use == last || (storable && use.getOwner() == last->getOwner());
      if (!ends && !walk.follow(use, part))
        return {};
    }
  }
  if (!walk.halfKnown.empty() || !walk.totals.contains(last->get()))
    return {};
  return walk.additions;
}

bool isOrderFree(Value total, ArrayRef<Operation *> additions) {
  return total.getType().isF32() && llvm::all_of(additions, [](Operation *op) {
           return isa<arith::AddFOp, arith::SubFOp>(op) &&
                  bitEnumContainsAll(cast<arith::ArithFastMathInterface>(op)
                                         .getFastMathFlagsAttr()
                                         .getValue(),
                                     arith::FastMathFlags::reassoc);
         });
}

} // namespace mlir::shoal
