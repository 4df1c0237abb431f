#include "SumPlan.h"
#include "shoal/Analysis/Sums.h"

#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::shoal {

/// For all sums together. A row of a tile is then still long enough to stream.
constexpr int64_t maxSlots = 8192;
/// Tiles are whole vectors.
constexpr int64_t widthUnit = 64;
/// A larger body hides the cost of its totals.
constexpr unsigned maxJammedOps = 8;
constexpr int64_t jammedRows = 4;
/// Short rows wait for their totals, and large matrices for memory. Others come
/// from the cache, which is fastest one row at a time.
constexpr int64_t shortRow = 128, largeMatrix = 1 << 22;

static int64_t chooseWidth(int64_t size, int64_t most) {
  if (size <= most)
    return size;
  int64_t even =
      llvm::divideCeilSigned(size, llvm::divideCeilSigned(size, most));
  return std::min<int64_t>(llvm::alignTo(even, widthUnit), most);
}

SumPlan::SumPlan(const Kernel &kernel, const Blocks &blocks) {
  if (blocks.sums.empty())
    return;
  ArrayRef<LoopNest::Loop> loops = kernel.nest.loops;
  SmallVector<size_t> reducing;
  for (auto [depth, loop] : llvm::enumerate(loops))
    if (loop.reduces)
      reducing.push_back(depth);

  // A block has whole inner loops if it can.
  int64_t room = blockTerms;
  auto fits = [&](size_t depth) {
    if (blocks.ordered)
      return room % loops[depth].size == 0;
    return depth + 1 == loops.size() || loops[depth].size <= room;
  };
  while (!reducing.empty() && fits(reducing.back()))
    room = std::max<int64_t>(room / loops[reducing.pop_back_val()].size, 1);
  if (reducing.empty())
    return;
  first = reducing.front();
  carrier = reducing.back();
  period = int64_t(llvm::bit_floor(uint64_t(room)));

  int64_t most = std::max<int64_t>(
      maxSlots / int64_t(llvm::PowerOf2Ceil(blocks.sums.size())), 1);
  widths.resize(loops.size());
  for (size_t depth = loops.size() - 1; depth > first; --depth) {
    if (loops[depth].reduces)
      continue;
    widths[depth] = chooseWidth(loops[depth].size, most / slots);
    slots *= widths[depth];
  }

  linalg::LinalgOp op = kernel.op;
  if (first + 2 == loops.size() && !loops.back().reduces &&
      (loops.back().size <= shortRow ||
       loops[first].size >= largeMatrix / loops.back().size) &&
      int64_t(blocks.sums.size()) == op.getNumDpsInits() &&
      llvm::hasNItemsOrLess(*op.getBlock(), maxJammedOps) &&
      llvm::none_of(*op.getBlock(), [](Operation &inner) {
        return isa<math::MathDialect>(inner.getDialect()) ||
               inner.getNumRegions() > 0;
      }))
    jammed = jammedRows;
}

} // namespace mlir::shoal
