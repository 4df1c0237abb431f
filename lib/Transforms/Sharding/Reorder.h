/// \file
/// Finds the place of work that has been added at the end of its block.

#ifndef SHOAL_TRANSFORMS_SHARDING_REORDER_H
#define SHOAL_TRANSFORMS_SHARDING_REORDER_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::shoal {

/// The function's heavy ops keep their order, as far as they can. Light and new
/// ones move up to where something needs them.
class Reorder {
public:
  /// Takes note of the heavy ops, before any are added.
  explicit Reorder(func::FuncOp function);

  /// Makes the op that gives `value` run as soon as it can, though not before
  /// the last reader of any of `weights`, whose memory it is going to take.
  void hoist(Value value, ValueRange weights = {});

  /// Erases what is no longer used, and sorts the rest.
  void finish();

private:
  class Sorter;

  func::FuncOp function;
  DenseSet<Operation *> heavy;
  DenseMap<Operation *, SmallVector<Value>> hoisted;
};

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_SHARDING_REORDER_H
