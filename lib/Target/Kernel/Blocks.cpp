#include "Blocks.h"
#include "Target/Pointers.h"
#include "Transforms/Utils/WideTotals.h"
#include "shoal/Analysis/Sums.h"
#include "shoal/Dialect/Shoal/Types.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::shoal {

static bool asksForBlocks(Operation *addition) {
  auto flag = addition->getAttrOfType<BoolAttr>(inBlocksAttrName);
  return flag && flag.getValue();
}

Blocks::Blocks(const Kernel &kernel) {
  linalg::LinalgOp op = kernel.op;
  double terms = 1;
  for (const LoopNest::Loop &loop : kernel.nest.loops)
    terms *= loop.reduces ? double(loop.size) : 1;
  if (terms <= blockTerms)
    return;
  for (auto [position, output] : llvm::enumerate(op.getDpsInitsMutable())) {
    unsigned operand = output.getOperandNumber();
    SmallVector<Operation *> additions = getAdditions(op, output);
    Value total = op.getMatchingBlockArgument(&output);
    bool free = isOrderFree(total, additions);
    if (additions.empty() || !kernel.canHold(operand) ||
        (!free && !llvm::all_of(additions, asksForBlocks)) ||
        llvm::any_of(kernel.nest.loops, [&](const LoopNest::Loop &loop) {
          return loop.reduces != (loop.strides[operand] == 0);
        }))
      continue;
    sums.push_back({unsigned(position), total.getType(), {}});
    ordered |= !free;
  }
}

void Blocks::allocate(ImplicitLocOpBuilder &b, int64_t slots) {
  for (Sum &sum : sums) {
    Type wide = getTypeInF64(sum.type);
    Value doubles = arith::ConstantIntOp::create(
        b, slots * getElementBytes(wide) / int64_t(sizeof(double)), 32);
    Value address =
        LLVM::AllocaOp::create(b, getPointerType(b.getContext()),
                               b.getF64Type(), doubles, cacheLineBytes);
    sum.slots = toBuffer(b, address, MemRefType::get(slots, wide));
  }
}

Value Blocks::take(ImplicitLocOpBuilder &b, Step step, const Sum &sum,
                   Value slot, Value total) {
  Value wide =
      step == Step::Start
          ? toF64(b, total)
          : addInF64(b, memref::LoadOp::create(b, sum.slots, slot), total);
  if (step == Step::Finish)
    return toF32(b, wide);
  memref::StoreOp::create(b, wide, sum.slots, slot);
  return createEmptySum(b, sum.type);
}

Value Blocks::isBoundary(ImplicitLocOpBuilder &b, Value count, int64_t period) {
  Value rest = arith::RemUIOp::create(
      b, count, arith::ConstantIndexOp::create(b, period));
  Value zero = arith::ConstantIndexOp::create(b, 0);
  Value is = arith::CmpIOp::create(b, arith::CmpIPredicate::eq, rest, zero);
  // This keeps it a branch. A select would lengthen the chain of additions.
  return LLVM::ExpectOp::create(b, is, arith::ConstantIntOp::create(b, 0, 1));
}

} // namespace mlir::shoal
