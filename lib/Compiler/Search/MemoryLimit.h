/// \file
/// How much memory a schedule may take, and what is said if none fits.

#ifndef SHOAL_COMPILER_MEMORYLIMIT_H
#define SHOAL_COMPILER_MEMORYLIMIT_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::shoal {

/// What one attempt at a schedule may spend.
struct Allowance {
  /// Whether calls move and combine at all.
  bool movesCalls = false;
  /// As the options of `shoal-schedule-calls`.
  int64_t poolBytes = 0, spareBytes = 0;
};

/// Runs what `addPasses` adds, which takes a module on buffers to a planned
/// pool. If a replica then needs more than `limit` bytes, it starts again with
/// less, a few times. With no limit, it allows a tenth over the present need.
std::unique_ptr<Pass> createFitMemoryPass(
    int64_t limit,
    std::function<void(OpPassManager &, const Allowance &)> addPasses);

/// Says that a planned function needs `peakBytes`, and notes what holds them.
void reportOverLimit(func::FuncOp entry, int64_t peakBytes, int64_t limit);

} // namespace mlir::shoal

#endif // SHOAL_COMPILER_MEMORYLIMIT_H
