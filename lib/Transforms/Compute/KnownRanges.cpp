#include "KnownRanges.h"

#include "shoal/Dialect/Shoal/Shoal.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::shoal {

ConstantIntRanges KnownRanges::get(Value value) const {
  if (auto known = ranges.find(value); known != ranges.end())
    return known->second;
  if (APInt constant; matchPattern(value, m_ConstantInt(&constant)))
    return ConstantIntRanges::constant(constant);
  return ConstantIntRanges::maxRange(
      ConstantIntRanges::getStorageBitwidth(value.getType()));
}

bool KnownRanges::isWithin(Value value, int64_t low, int64_t high) const {
  ConstantIntRanges range = get(value);
  return range.smin().sge(low) && range.smax().sle(high);
}

void KnownRanges::learnIndex(Value index, int64_t size) {
  if (size > 0)
    ranges.try_emplace(index, ConstantIntRanges::fromSigned(
                                  APInt(64, 0), APInt(64, size - 1)));
}

void KnownRanges::learnCounter(Value counter, OpFoldResult begin,
                               OpFoldResult end, OpFoldResult step) {
  auto rangeOf = [&](OpFoldResult bound) {
    if (auto value = dyn_cast<Value>(bound))
      return get(value);
    return ConstantIntRanges::constant(
        cast<IntegerAttr>(cast<Attribute>(bound)).getValue());
  };
  APInt first = rangeOf(begin).smin(), limit = rangeOf(end).smax();
  ConstantIntRanges steps = rangeOf(step);
  bool wraps = false;
  (void)limit.sadd_ov(steps.smax(), wraps);
  if (wraps || first.sge(limit) || !steps.smin().isStrictlyPositive())
    return;
  APInt last = limit - 1;
  std::optional<APInt> stride = steps.getConstantValue();
  if (stride && rangeOf(begin).getConstantValue())
    last -= (last - first).urem(*stride);
  ranges.try_emplace(counter, ConstantIntRanges::fromSigned(first, last));
}

/// Whether `op` is defined for all operands, and common in indices.
static bool isTracked(Operation *op) {
  using namespace arith;
  return isa<AddIOp, SubIOp, MulIOp, AndIOp, MinSIOp, MaxSIOp, MinUIOp, ExtSIOp,
             ExtUIOp, IndexCastOp>(op);
}

void KnownRanges::learn(Operation *op) {
  if (isTracked(op)) {
    cast<InferIntRangeInterface>(op).inferResultRanges(
        llvm::map_to_vector(op->getOperands(),
                            [&](Value operand) { return get(operand); }),
        [&](Value result, const ConstantIntRanges &range) {
          ranges.try_emplace(result, range);
        });
  } else if (auto index = dyn_cast<linalg::IndexOp>(op)) {
    auto kernel = cast<linalg::LinalgOp>(op->getParentOp());
    learnIndex(index, kernel.getStaticLoopRanges()[index.getDim()]);
  } else if (auto generate = dyn_cast<tensor::GenerateOp>(op)) {
    for (auto [index, size] : llvm::zip(generate.getBody().getArguments(),
                                        generate.getType().getShape()))
      learnIndex(index, size);
  } else if (auto rank = dyn_cast<RankOp>(op)) {
    if (std::optional<int64_t> replicas = getReplicas(op))
      learnIndex(rank, rank.getGroup().getLargestSize(*replicas));
  } else if (isa<scf::ForOp, scf::ForallOp, scf::ParallelOp>(op)) {
    if (auto loop = dyn_cast<scf::ForOp>(op); loop && loop.getUnsignedCmp())
      return;
    auto loop = cast<LoopLikeOpInterface>(op);
    auto counters = loop.getLoopInductionVars();
    auto begins = loop.getLoopLowerBounds(), ends = loop.getLoopUpperBounds(),
         steps = loop.getLoopSteps();
    if (counters && begins && ends && steps)
      for (auto [counter, begin, end, step] :
           llvm::zip_equal(*counters, *begins, *ends, *steps))
        learnCounter(counter, begin, end, step);
  }
}

} // namespace mlir::shoal
