#include "Transforms/Utils/Asserts.h"
#include "Transforms/Utils/Kernels.h"

#include "shoal/Transforms/Input/Passes.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_LOWERASSERTSPASS
#include "shoal/Transforms/Input/Passes.h.inc"
namespace {

/// Computes before `kernel` what `condition` is in each iteration. A loop that
/// it does not depend on has one iteration. Returns null if it depends on
/// earlier iterations or on an op with effects.
Value evaluateBefore(TensorBuilder &builder, linalg::GenericOp kernel,
                     Value condition) {
  DenseSet<Value> needed{condition};
  SmallVector<Operation *> slice;
  llvm::SmallBitVector loops(kernel.getNumLoops());
  for (Operation &op : llvm::reverse(*kernel.getBody())) {
    if (llvm::none_of(op.getResults(),
                      [&](Value result) { return needed.contains(result); }))
      continue;
    if (!isMemoryEffectFree(&op))
      return nullptr;
    slice.push_back(&op);
    op.walk([&](Operation *inner) {
      needed.insert_range(inner->getOperands());
      if (auto index = dyn_cast<linalg::IndexOp>(inner);
          index && index->getParentOp() == kernel)
        loops.set(index.getDim());
    });
  }

  SmallVector<MappedTensor> inputs;
  SmallVector<Value> elements;
  for (OpOperand &operand : kernel->getOpOperands()) {
    Value element = kernel.getMatchingBlockArgument(&operand);
    AffineMap map = kernel.getMatchingIndexingMap(&operand);
    if (!needed.contains(element))
      continue;
    if (kernel.isDpsInit(&operand) && !map.isPermutation())
      return nullptr;
    inputs.push_back({operand.get(), map});
    elements.push_back(element);
    loops |= getUnusedDimsBitVector(map).flip();
  }
  SmallVector<int64_t> shape = kernel.getStaticLoopRanges();
  for (auto [loop, size] : llvm::enumerate(shape))
    size = loops[loop] ? size : std::min<int64_t>(size, 1);

  builder.setInsertionPoint(kernel);
  return createKernel(builder, builder.getLoc(),
                      RankedTensorType::get(shape, builder.getI1Type()), inputs,
                      [&](OpBuilder &body, ValueRange arguments) {
                        IRMapping mapping;
                        mapping.map(elements, arguments);
                        for (Operation *op : llvm::reverse(slice))
                          body.clone(*op, mapping);
                        return mapping.lookupOrDefault(condition);
                      });
}

LogicalResult lower(cf::AssertOp op) {
  Value condition = op.getArg();
  if (matchPattern(condition, m_Zero()) && isa<func::FuncOp>(op->getParentOp()))
    return emitError(op.getLoc()) << "assertion always fails: " << op.getMsg();
  if (!matchPattern(condition, m_One())) {
    TensorBuilder builder(op);
    // Where this declines, shoal-generalize turns the kernel into loops.
    auto kernel = dyn_cast<linalg::GenericOp>(op->getParentOp());
    if (kernel && kernel.hasPureTensorSemantics() && !kernel.hasDynamicShape())
      if (Value all = evaluateBefore(builder, kernel, condition))
        condition = all;
    createAssert(builder, condition, op.getMsgAttr());
  }
  op.erase();
  return success();
}

struct LowerAssertsPass final : impl::LowerAssertsPassBase<LowerAssertsPass> {
  void runOnOperation() override {
    getOperation().walk([&](cf::AssertOp op) {
      if (failed(lower(op)))
        signalPassFailure();
    });
  }
};

} // namespace
} // namespace mlir::shoal
