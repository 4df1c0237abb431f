#include "Separation.h"

#include <numeric>

namespace mlir::shoal {

using Loop = LoopNest::Loop;

bool separates(const Kernel &kernel, const Loop &loop, unsigned output) {
  linalg::LinalgOp op = kernel.op;
  if (!kernel.nest.offsets[output])
    return loop.pinned &&
           llvm::is_contained(
               op.getMatchingIndexingMap(&op->getOpOperand(output))
                   .getResults(),
               getAffineDimExpr(*loop.pinned, op.getContext()));

  SmallVector<const Loop *> byStride(
      llvm::make_pointer_range(kernel.nest.loops));
  auto stride = [&](const Loop *l) { return std::abs(l->strides[output]); };
  llvm::sort(byStride, [&](const Loop *a, const Loop *b) {
    return std::pair(stride(a), a == &loop) < std::pair(stride(b), b == &loop);
  });
  // Shorter strides must not add up to this one. Longer ones must either each
  // clear all that lies below, or all be multiples of something that does.
  int64_t extent = 1, ownExtent = 0, common = 0;
  bool nested = true;
  for (const Loop *other : byStride) {
    if (other == &loop && stride(other) < extent)
      return false;
    if (ownExtent) {
      nested &= stride(other) >= extent;
      common = std::gcd(common, stride(other));
    }
    extent += (other->size - 1) * stride(other);
    if (other == &loop)
      ownExtent = extent;
  }
  return nested || common >= ownExtent;
}

} // namespace mlir::shoal
