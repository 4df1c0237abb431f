/// \file
/// What must be equal for a program neither to hang nor to drift.

#ifndef SHOAL_TRANSFORMS_EQUALITY_DEMANDS_H
#define SHOAL_TRANSFORMS_EQUALITY_DEMANDS_H

#include "shoal/Analysis/Equality.h"

namespace mlir::shoal {

/// A value, and the replicas that must agree on it.
struct Demand {
  Value value;
  Partition within;
};

/// Returns what the checks rely on, or reports each check that fails.
FailureOr<SmallVector<Demand>> checkDemands(func::FuncOp function,
                                            Equality &equality);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_EQUALITY_DEMANDS_H
