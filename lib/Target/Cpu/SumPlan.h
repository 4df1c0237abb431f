/// \file
/// Where the loops of a CPU kernel end the blocks of its long sums.

#ifndef SHOAL_TARGET_CPU_SUMPLAN_H
#define SHOAL_TARGET_CPU_SUMPLAN_H

#include "Target/Kernel/Blocks.h"

namespace mlir::shoal {

/// An innermost loop that LLVM may vectorize is not cut here, but by
/// `blockLaneSums`.
struct SumPlan {
  /// Stands for both loops below if the loops need no blocks.
  static constexpr size_t none = SIZE_MAX;

  SumPlan(const Kernel &kernel, const Blocks &blocks);

  /// The outermost reducing loop.
  size_t first = none;
  /// A block ends after every `period` trips of this loop. They are counted on
  /// through the reducing loops around it.
  size_t carrier = none;
  int64_t period = 1;
  /// For each parallel loop inside `first`, the width of its tiles. The totals
  /// of one tile take `slots` places on the stack.
  SmallVector<int64_t> widths;
  int64_t slots = 1;
  /// How many rows a plain sum of columns adds for one load and store of its
  /// totals, in their order. That pays for the blocks.
  int64_t jammed = 1;
};

} // namespace mlir::shoal

#endif // SHOAL_TARGET_CPU_SUMPLAN_H
