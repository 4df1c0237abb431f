#include "Alignment.h"
#include "shoal/Dialect/Shoal/Shoal.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <numeric>

namespace mlir::shoal {

/// Bounds the search, since operands may be shared. An offset has a term for
/// each dimension, and few of them are run-time values.
constexpr int maxDepth = 10;

/// A power of two that divides `index`, also if its arithmetic wraps.
static int64_t getDivisor(Value index, int depth = 0) {
  if (std::optional<int64_t> known = getConstantIntValue(index))
    return std::gcd(*known % maxAccessBytes, maxAccessBytes);
  if (depth == maxDepth)
    return 1;
  auto of = [&](Value value) { return getDivisor(value, depth + 1); };
  if (scf::ForOp loop = scf::getForInductionVarOwner(index))
    return std::min(of(loop.getLowerBound()), of(loop.getStep()));
  Operation *op = index.getDefiningOp();
  if (isa_and_present<arith::MulIOp>(op))
    return std::min(of(op->getOperand(0)) * of(op->getOperand(1)),
                    maxAccessBytes);
  if (isa_and_present<arith::AddIOp, arith::SubIOp, arith::MinSIOp,
                      arith::MaxSIOp, arith::MinUIOp, arith::MaxUIOp>(op))
    return std::min(of(op->getOperand(0)), of(op->getOperand(1)));
  return 1;
}

int64_t getAlignment(Value buffer) {
  // Arguments, the pool and constants are aligned to more than matters here.
  int64_t alignment = maxAccessBytes;
  // Both kinds of view have a source and then an offset in bytes.
  for (Operation *view = buffer.getDefiningOp();
       isa_and_present<ViewOp, memref::ViewOp>(view);
       view = view->getOperand(0).getDefiningOp())
    alignment = std::min(alignment, getDivisor(view->getOperand(1)));
  return alignment;
}

} // namespace mlir::shoal
