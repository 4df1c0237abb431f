/// \file
/// Which values need a cotangent.

#ifndef SHOAL_TRANSFORMS_GRAD_ACTIVITY_H
#define SHOAL_TRANSFORMS_GRAD_ACTIVITY_H

#include "mlir/IR/ValueRange.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::shoal {

/// A value is active if it depends on a variable and the loss depends on it.
/// Comparing or rounding to an integer ends a dependence, since the derivative
/// is zero. A float's bits carry it on, so that it is never lost unseen.
class Activity {
public:
  /// `end` is the op that takes the loss. What follows it is not looked at.
  Activity(ValueRange variables, Operation *end);

  bool isActive(Value value) const { return active.contains(value); }
  bool hasActiveResult(Operation *op) const;
  /// The active values, in a repeatable order.
  ArrayRef<Value> getValues() const { return active.getArrayRef(); }

  /// The values through which `value` depends on a variable.
  SmallVector<Value, 2> getSources(Value value) const {
    return sources.lookup(value);
  }
  /// The values on the paths from variables to `values`, after `inputs`.
  SetVector<Value> getPaths(ValueRange values, ValueRange inputs) const;
  /// Whether `values` depend on a variable by some path that avoids `inputs`.
  bool bypasses(ValueRange values, ValueRange inputs) const;

private:
  /// Adds all that `reached` depends on, without going past those in `stops`.
  void traceBack(SetVector<Value> &reached, const DenseSet<Value> &stops) const;

  DenseSet<Value> variables;
  /// For each value that depends on a variable, those that it does so through.
  DenseMap<Value, SmallVector<Value, 2>> sources;
  SetVector<Value> active;
};

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_GRAD_ACTIVITY_H
