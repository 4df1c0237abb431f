/// \file
/// Which thread of a GPU runs which iterations of a kernel.

#ifndef SHOAL_TARGET_GPU_SCHEDULE_H
#define SHOAL_TARGET_GPU_SCHEDULE_H

#include "Combiner.h"
#include "Target/Kernel/Kernel.h"

namespace mlir::shoal {

constexpr int64_t warpSize = 32;
constexpr int64_t maxBlockThreads = 256;

/// A kernel's loops are split in two. An *item* is one index of those that keep
/// all outputs apart, and no two threads write for the same one. A *trip* is
/// one index of the others; an item's trips run in order on one thread, unless
/// they may be reassociated.
struct Schedule {
  /// Part of a loop's index: a number below `size`, times `step`.
  struct Digit {
    unsigned loop;
    int64_t size;
    int64_t step = 1;
  };

  struct Output {
    /// Whether it stays in a register during an item's trips.
    bool held = false;
    std::optional<Combiner> combiner;
  };

  explicit Schedule(const Kernel &kernel);

  int64_t getItems() const { return count(itemDigits); }
  int64_t getTrips() const { return count(tripDigits); }
  /// How many threads one part needs.
  int64_t getThreads() const;
  int64_t getBlockThreads() const;
  /// The grid of one part, along x and along z.
  std::pair<int64_t, int64_t> getBlocks() const;
  bool needs64Bits() const;
  bool isFastItem() const;
  static int64_t count(ArrayRef<Digit> digits);

  /// Both have the digit that changes slowest first.
  SmallVector<Digit> itemDigits, tripDigits;
  SmallVector<Output> outputs;

  /// The loop along which memory lies, if there are loops. Each item or trip
  /// covers `lanes` of its indices, which are one aligned access of any operand
  /// with stride 1.
  unsigned fast = 0;
  int64_t lanes = 1;

  /// The threads of a block go through `across` items, then through the
  /// `spread` threads that share each item's trips, then through further items.
  int64_t across = 1;
  int64_t spread = 1;
  /// How many blocks share an item's trips. If there are several, a second
  /// launch combines their totals.
  int64_t parts = 1;
};

} // namespace mlir::shoal

#endif // SHOAL_TARGET_GPU_SCHEDULE_H
