#include "Accumulators.h"

#include "Transforms/Utils/WideTotals.h"
#include "shoal/Analysis/Sums.h"

namespace mlir::shoal {
namespace {
using linalg::GenericOp;

bool isLinear(AffineExpr index) {
  auto binary = dyn_cast<AffineBinaryOpExpr>(index);
  return !binary || ((index.getKind() == AffineExprKind::Add ||
                      index.getKind() == AffineExprKind::Mul) &&
                     isLinear(binary.getLHS()) && isLinear(binary.getRHS()));
}

/// At least as many iterations as meet in one element of the output. Each
/// linear index settles one loop that no earlier index has.
double countTerms(GenericOp kernel, OpOperand &output) {
  SmallVector<int64_t> ranges = kernel.getStaticLoopRanges();
  llvm::SmallBitVector seen(ranges.size());
  for (AffineExpr index : kernel.getMatchingIndexingMap(&output).getResults()) {
    int64_t *longest = nullptr;
    for (auto [loop, range] : llvm::enumerate(ranges)) {
      if (seen[loop] || !isLinear(index) || !index.isFunctionOfDim(loop))
        continue;
      seen.set(loop);
      if (!longest || range > *longest)
        longest = &range;
    }
    if (longest)
      *longest = 1;
  }
  return llvm::product_of(ranges, 1.0);
}

/// Whether the output's elements are those of the parallel loops.
bool followsParallelLoops(GenericOp kernel, OpOperand &output) {
  AffineMap map = kernel.getMatchingIndexingMap(&output);
  for (auto [loop, kind] : llvm::enumerate(kernel.getIteratorTypesArray()))
    if (map.isFunctionOfDim(loop) != (kind == utils::IteratorType::parallel))
      return false;
  return llvm::all_of(map.getResults(),
                      llvm::IsaPred<AffineDimExpr, AffineConstantExpr>);
}

/// Blocks need all totals to take their terms in the same loops.
bool suitsBlocks(GenericOp kernel, OpOperand &output) {
  return !getAdditions(kernel, output).empty() &&
         llvm::all_of(kernel.getOutputsMutable(), [&](OpOperand &other) {
           return kernel.getMatchingIndexingMap(&other).isPermutation() ||
                  followsParallelLoops(kernel, other);
         });
}

/// The body then sums only the terms of its own iteration in f32.
void accumulateInF64(GenericOp kernel, OpOperand &output) {
  BlockArgument total = kernel.getMatchingBlockArgument(&output);
  Operation *yield = kernel.getBody()->getTerminator();
  auto b =
      ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), kernel.getBody());
  total.replaceAllUsesExcept(createEmptySum(b, total.getType()), yield);
  widenOutput(kernel, output, getTypeInF64(total.getType()));
  b.setInsertionPoint(yield);
  OpOperand *own = kernel.getMatchingYieldValue(&output);
  Value terms = own->get(), next = addInF64(b, total, terms);
  own->set(next);
  for (OpOperand &other : yield->getOpOperands())
    if (other.get() == total || other.get() == terms)
      other.set(toF32(b, other.get() == total ? total : next));
}

} // namespace

void widenOutput(GenericOp kernel, OpOperand &output, Type wide) {
  BlockArgument total = kernel.getMatchingBlockArgument(&output);
  Type narrow = total.getType();
  OpBuilder b(kernel);
  output.set(convertElements(b, kernel.getLoc(), output.get(), wide));
  total.setType(wide);
  Value result = kernel.getTiedOpResult(&output);
  result.setType(output.get().getType());
  b.setInsertionPointAfter(kernel);
  Value rounded = convertElements(b, kernel.getLoc(), result, narrow);
  result.replaceAllUsesExcept(rounded, rounded.getDefiningOp());
}

void protectLongSum(GenericOp kernel, OpOperand &output, bool onHost) {
  SmallVector<Operation *> additions =
      getAdditions(kernel, output, /*mayStore=*/true);
  if (additions.empty() || countTerms(kernel, output) <= blockTerms)
    return;
  if (onHost || !suitsBlocks(kernel, output))
    return accumulateInF64(kernel, output);
  if (isOrderFree(kernel.getMatchingBlockArgument(&output), additions))
    return;
  for (Operation *op : additions)
    if (!op->hasAttr(inBlocksAttrName))
      op->setAttr(inBlocksAttrName, BoolAttr::get(op->getContext(), true));
}

void protectLongProduct(GenericOp kernel, OpOperand &output) {
  Value total = kernel.getMatchingBlockArgument(&output);
  OpOperand *next = kernel.getMatchingYieldValue(&output);
  Operation *op = next->get().getDefiningOp();
  if (!isa_and_present<arith::MulFOp, complex::MulOp>(op) ||
      !total.hasOneUse() || *total.user_begin() != op ||
      !hasF32Parts(total.getType()) || countTerms(kernel, output) <= blockTerms)
    return;
  widenOutput(kernel, output, getTypeInF64(total.getType()));
  ImplicitLocOpBuilder b(op->getLoc(), op);
  OpOperand &factor = op->getOpOperand(op->getOperand(0) == total);
  factor.set(toF64(b, factor.get()));
  Value product = op->getResult(0);
  auto uses = llvm::to_vector(llvm::make_pointer_range(product.getUses()));
  product.setType(total.getType());
  b.setInsertionPointAfter(op);
  for (OpOperand *use : uses)
    if (use != next)
      use->set(toF32(b, product));
}

} // namespace mlir::shoal
