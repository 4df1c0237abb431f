#include "Accumulators.h"
#include "FloatFlags.h"

#include "shoal/Analysis/Preconditions.h"
#include "shoal/Transforms/Compute/Passes.h"

#include "mlir/IR/IRMapping.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_WIDENACCUMULATORSPASS
#include "shoal/Transforms/Compute/Passes.h.inc"
namespace {
using arith::FastMathFlags;

bool isSum(Operation *op) { return isa<arith::AddFOp, arith::SubFOp>(op); }

bool rounds(Operation *op) {
  return isSum(op) || isa<arith::MulFOp, arith::DivFOp, math::FmaOp>(op);
}

bool passesOn(Operation *op) {
  return isa<arith::SelectOp, arith::NegFOp, arith::MaximumFOp,
             arith::MinimumFOp, arith::MaxNumFOp, arith::MinNumFOp>(op);
}

/// The arithmetic, in order, that takes `total` on to `next`. It is empty if
/// nothing on the way rounds, as in a maximum.
SmallVector<Operation *> getUpdate(BlockArgument total, Value next) {
  SmallVector<Operation *> update;
  DenseSet<Value> reached{total};
  for (Operation &op : *total.getOwner()) {
    if ((rounds(&op) || passesOn(&op)) &&
        llvm::any_of(op.getOperands(), [&](Value operand) {
          return reached.contains(operand);
        })) {
      update.push_back(&op);
      reached.insert(op.getResult(0));
    }
  }
  if (!reached.contains(next) || llvm::none_of(update, rounds))
    update.clear();
  return update;
}

/// Redoes half-precision ops in f32, on exact copies of their other operands.
class Widener {
public:
  explicit Widener(OpBuilder &builder) : builder(builder) {}

  void map(Value narrow, Value wide) { widened.map(narrow, wide); }
  Value lookup(Value narrow) const { return widened.lookup(narrow); }

  void redo(Operation *op) {
    // A term that is a product is not rounded before it is added.
    if (isSum(op))
      for (Value term : op->getOperands())
        if (auto product = term.getDefiningOp<arith::MulFOp>();
            product && !widened.contains(term) &&
            product->getBlock() == op->getBlock())
          redo(product);
    for (Value operand : op->getOperands())
      if (isa<FloatType>(operand.getType()) && !widened.contains(operand))
        map(operand, arith::ExtFOp::create(builder, op->getLoc(),
                                           builder.getF32Type(), operand));
    builder.clone(*op, widened)->getResult(0).setType(builder.getF32Type());
  }

private:
  OpBuilder &builder;
  IRMapping widened;
};

/// Makes an f16 or bf16 output that accumulates do so in f32.
void widenHalves(linalg::GenericOp kernel, OpOperand &output) {
  BlockArgument total = kernel.getMatchingBlockArgument(&output);
  Type half = total.getType();
  if (!isa<Float16Type, BFloat16Type>(half))
    return;
  OpOperand *next = kernel.getMatchingYieldValue(&output);
  SmallVector<Operation *> update = getUpdate(total, next->get());
  if (update.empty())
    return;

  widenOutput(kernel, output, Float32Type::get(kernel.getContext()));

  // The old ops go on from a rounded total, for whatever else uses them.
  Block *body = kernel.getBody();
  auto builder = OpBuilder::atBlockBegin(body);
  auto rounded = arith::TruncFOp::create(builder, kernel.getLoc(), half, total);
  total.replaceAllUsesExcept(rounded, rounded);
  builder.setInsertionPoint(body->getTerminator());
  Widener widener(builder);
  widener.map(rounded, total);
  for (Operation *op : update)
    widener.redo(op);
  next->set(widener.lookup(next->get()));
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*body)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

/// Frees the order of a plain sum or product. One whose running total is used
/// on the way, as in compensated summation, keeps its order.
void allowReordering(linalg::GenericOp kernel, OpOperand &output) {
  SmallVector<Operation *> chain;
  Value total = kernel.getMatchingBlockArgument(&output);
  while (total.hasOneUse()) {
    OpOperand &use = *total.use_begin();
    if (&use == kernel.getMatchingYieldValue(&output))
      break;
    Operation *op = use.getOwner();
    bool accumulates = isa<arith::AddFOp, arith::MulFOp>(op) ||
                       (isa<arith::SubFOp>(op) && use.getOperandNumber() == 0);
    if (!accumulates || (!chain.empty() && isSum(op) != isSum(chain.front())))
      return;
    chain.push_back(op);
    total = op->getResult(0);
  }
  if (!total.hasOneUse())
    return;
  for (Operation *op : chain) {
    addFloatFlags(op, FastMathFlags::reassoc);
    for (Value term : op->getOperands()) {
      auto product = term.getDefiningOp<arith::MulFOp>();
      if (isSum(op) && product && term.hasOneUse()) {
        addFloatFlags(op, FastMathFlags::contract);
        addFloatFlags(product, FastMathFlags::contract);
      }
    }
  }
}

struct WidenAccumulatorsPass final
    : impl::WidenAccumulatorsPassBase<WidenAccumulatorsPass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(requireTensorProgram(getOperation())))
      return signalPassFailure();
    getOperation().walk([&](Operation *op) {
      if (deterministic)
        dropFloatFlags(op, FastMathFlags::reassoc | FastMathFlags::contract);
      auto kernel = dyn_cast<linalg::GenericOp>(op);
      if (!kernel)
        return;
      for (OpOperand &output : kernel.getOutputsMutable()) {
        if (kernel.getMatchingIndexingMap(&output).isPermutation())
          continue;
        widenHalves(kernel, output);
        if (!deterministic)
          allowReordering(kernel, output);
        protectLongSum(kernel, output);
        protectLongProduct(kernel, output);
      }
    });
  }
};

} // namespace

void widenForLoops(linalg::GenericOp kernel) {
  for (OpOperand &output : kernel.getOutputsMutable()) {
    widenHalves(kernel, output);
    protectLongSum(kernel, output, /*onHost=*/true);
    protectLongProduct(kernel, output);
  }
}

} // namespace mlir::shoal
