#include "Cache.h"

#include "llvm/ADT/DenseMap.h"

namespace mlir::shoal {

SmallVector<Stay> planStays(ArrayRef<SmallVector<unsigned>> steps,
                            size_t blocks, bool prefetch) {
  // The steps at which each chunk is still to be read, the nearest last.
  DenseMap<unsigned, SmallVector<size_t>> ahead;
  for (size_t step = steps.size(); step-- > 0;)
    for (unsigned chunk : steps[step])
      ahead[chunk].push_back(step);

  SmallVector<Stay> stays;
  // The stay in each block that has been used.
  SmallVector<size_t> held;
  auto findVictim = [&] {
    auto rank = [&](size_t stay) {
      ArrayRef<size_t> reads = ahead[stays[stay].chunk];
      // Of those that are done with, take the block that was free first.
      return reads.empty() ? SIZE_MAX - stays[stay].to : reads.back();
    };
    return llvm::max_element(
        held, [&](size_t a, size_t b) { return rank(a) < rank(b); });
  };

  size_t lastMiss = 0;
  for (auto [step, chunks] : llvm::enumerate(steps)) {
    size_t earliest = prefetch ? lastMiss : step;
    for (unsigned chunk : chunks) {
      auto *block = llvm::find_if(
          held, [&](size_t stay) { return stays[stay].chunk == chunk; });
      if (block != held.end()) {
        stays[*block].to = step;
        continue;
      }
      size_t from = earliest;
      if (held.size() < blocks) {
        held.push_back(stays.size());
      } else {
        size_t victim = std::exchange(*findVictim(), stays.size());
        from = std::max(from, stays[victim].to + 1);
      }
      stays.push_back({chunk, from, step});
      lastMiss = step;
    }
    for (unsigned chunk : chunks)
      ahead[chunk].pop_back();
  }
  return stays;
}

} // namespace mlir::shoal
