/// \file
/// How long the memory of each tensor is needed.

#ifndef SHOAL_ANALYSIS_TENSORLIFETIMES_H
#define SHOAL_ANALYSIS_TENSORLIFETIMES_H

#include "mlir/IR/Operation.h"

namespace mlir::shoal {

/// Whether `op` gives all elements of its operand, in order, another shape.
bool isReshape(Operation *op);

/// Returns the tensor that `tensor` is, through reshapes.
Value getReshapeSource(Value tensor);
/// The same, through barriers too.
Value skipReshapes(Value tensor);

/// Returns the tensor whose memory holds `tensor`: slices and reshapes have
/// none of their own.
Value getOwner(Value tensor);

/// Where each owner is last used, directly or through a slice or reshape.
class TensorLifetimes {
public:
  explicit TensorLifetimes(Operation *function);

  /// The last op of `block` that is or holds a use, or null.
  Operation *getLastUse(Value owner, Block *block) const {
    return lastUses.lookup({owner, block});
  }
  /// Whether a region of `op` uses it.
  bool isUsedInside(Value owner, Operation *op) const;
  /// Whether no use can follow `op`, neither later nor in another iteration of
  /// a loop.
  bool isDeadAfter(Value owner, Operation *op) const;

private:
  DenseMap<std::pair<Value, Block *>, Operation *> lastUses;
};

} // namespace mlir::shoal

#endif // SHOAL_ANALYSIS_TENSORLIFETIMES_H
