/// \file
/// A block on buffers, seen as a row of steps and the temporaries they use.

#ifndef SHOAL_TRANSFORMS_SCHEDULE_STEPS_H
#define SHOAL_TRANSFORMS_SCHEDULE_STEPS_H

#include "shoal/Analysis/BufferRange.h"

#include <vector>

namespace mlir::shoal {

/// More would hide nothing more, and transports keep room for each.
constexpr size_t maxLaunchesInFlight = 32;

/// Whether `op` may print, fail or otherwise do what no buffer shows.
bool hasOutsideEffects(Operation *op);
/// Whether `op` holds a loop of unknown length, which an earlier assert may be
/// there to prevent.
bool mayNotEnd(Operation *op);

/// Whether `op` is a call or a group that is waited for at once.
bool isBlockingLaunch(Operation *op);

/// An op that touches memory, or needs the result of one that does.
struct Step {
  Operation *op;
  /// The kernel that fills the output of `op` first, or null.
  Operation *fill = nullptr;
  SmallVector<Access> accesses;
  /// The earlier steps whose results it uses.
  SmallVector<int, 1> inputs;
  SmallVector<int> temporaries;
  /// The most that its own regions allocate at once.
  int64_t innerBytes = 0;
};

struct Temporary {
  /// Rounded up as the pool does.
  int64_t bytes;
  /// In rising order, and at least one.
  SmallVector<int> users;
};

struct Steps {
  /// A matmul need not write the zeros that it starts from if nothing comes
  /// between the two, so by default they are one step.
  explicit Steps(Block &block, bool joinFills = true);

  int size() const { return std::ssize(steps); }
  const Step &operator[](int index) const { return steps[index]; }
  /// Null unless `buffer` is allocated in this block.
  const Temporary *findTemporary(Value buffer) const;
  /// For each step, the earlier ones that it must follow.
  std::vector<SmallVector<int>> findDependences() const;

  std::vector<Step> steps;
  std::vector<Temporary> temporaries;
  DenseMap<Value, int> temporaryOf;
};

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_SCHEDULE_STEPS_H
