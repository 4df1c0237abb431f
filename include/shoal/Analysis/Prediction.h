/// \file
/// One step of a lowered program, played through against the cost model.

#ifndef SHOAL_ANALYSIS_PREDICTION_H
#define SHOAL_ANALYSIS_PREDICTION_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <vector>

namespace mlir::shoal {

/// How often each region of `op` runs when it does, unless only the run can
/// tell.
std::optional<int64_t> getTripCount(Operation *op);

/// Times are in microseconds from the start of the step. A branch counts as its
/// slowest arm, and a loop of unknown length as one iteration.
struct Prediction {
  /// A kernel, a launch, a wait that holds compute up, or the iterations of a
  /// loop that are only counted, since they repeat the one before.
  struct Span {
    Operation *op;
    double startUs, endUs;
    /// For a loop.
    int64_t tripCount = 0;
  };

  /// The time for which bytes of the pool hold one temporary.
  struct Stay {
    /// The first op to touch it.
    Operation *op;
    int64_t offset, bytes;
    double startUs, endUs;
  };

  /// `entry` must be lowered and planned.
  static Prediction of(func::FuncOp entry);

  double stepUs = 0;
  /// The part of the step in which compute waits for calls.
  double exposedCommUs = 0;
  int64_t unknownLoops = 0;
  /// The time of each call. Those of a group share its time.
  DenseMap<Operation *, double> callUs;
  std::vector<Span> spans;
  std::vector<Stay> stays;
};

} // namespace mlir::shoal

#endif // SHOAL_ANALYSIS_PREDICTION_H
