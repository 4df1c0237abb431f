/// \file
/// How much of the pool is in use at each step.

#ifndef SHOAL_TRANSFORMS_SCHEDULE_LIVEBYTES_H
#define SHOAL_TRANSFORMS_SCHEDULE_LIVEBYTES_H

#include "Steps.h"

namespace mlir::shoal {

/// A segment tree, so that each method takes logarithmic time. Ranges of steps
/// include both ends, and may be empty.
class LiveBytes {
public:
  explicit LiveBytes(const Steps &steps);

  void add(int first, int last, int64_t bytes);
  int64_t getPeak(int first, int last) const;
  int64_t getPeak() const { return getPeak(0, leaves - 1); }

private:
  void add(int node, int low, int high, int first, int last, int64_t bytes);
  int64_t getPeak(int node, int low, int high, int first, int last) const;

  int leaves;
  /// For each node: what was added to all of its range, and the peak there
  /// without what was added above it.
  std::vector<int64_t> added, peaks;
};

/// Follows the memory while steps begin and end out of order. It lets a step
/// go early only if all the rest could still follow, in their own order, within
/// the budget. So no choice leads to a dead end.
class MemoryTracker {
public:
  MemoryTracker(const Steps &steps, LiveBytes profile, int64_t budget);

  /// The first step that has not ended.
  int getFrontier() const { return frontier; }
  /// What could be allocated right now.
  int64_t getRoom() const { return budget - live; }
  /// A step that lingers does not end before others begin.
  bool allows(int step, bool lingers) const;
  void begin(int step);
  void end(int step);

private:
  const Steps &steps;
  /// What the steps that have not ended would need if they ran in order now.
  LiveBytes future;
  int64_t budget, live = 0;
  int frontier = 0;
  std::vector<bool> ended, born;
  /// For each temporary: how many users have not ended, and how many there are
  /// up to the last of those.
  std::vector<size_t> pending, reach;
};

/// Calls `rewrite` on each block that the host runs, outer ones first, with the
/// part of `budget` that the blocks around it leave.
void forEachBlock(Operation *op, int64_t budget,
                  function_ref<void(Block &, int64_t budget)> rewrite);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_SCHEDULE_LIVEBYTES_H
