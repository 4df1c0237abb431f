/// \file
/// Static allocation: offsets for buffers whose lifetimes are known.

#ifndef SHOAL_TRANSFORMS_BUFFERS_PACKING_H
#define SHOAL_TRANSFORMS_BUFFERS_PACKING_H

#include <cstdint>
#include <span>
#include <vector>

namespace mlir::shoal {

/// A buffer that is live at the times `first` to `last`, both included.
struct Lifetime {
  int64_t first, last, bytes;
};

struct Packing {
  /// Each is a sum of sizes, so they are as aligned as the sizes are.
  std::vector<int64_t> offsets;
  int64_t bytes = 0;
  /// The most bytes that are live at once.
  int64_t lowerBound = 0;
};

/// Places the buffers so that no two that are live at once overlap.
Packing pack(std::span<const Lifetime> buffers);

/// Replaces `packing` by the smallest that it finds. Its work is bounded by a
/// count and not by a clock, so the result is the same on every machine.
void searchForSmaller(std::span<const Lifetime> buffers, Packing &packing);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_BUFFERS_PACKING_H
