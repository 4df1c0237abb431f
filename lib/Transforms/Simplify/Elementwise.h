/// \file
/// One view of the ways to write an op that works element by element.

#ifndef SHOAL_TRANSFORMS_SIMPLIFY_ELEMENTWISE_H
#define SHOAL_TRANSFORMS_SIMPLIFY_ELEMENTWISE_H

#include "shoal/Dialect/Shoal/Shoal.h"

namespace mlir::shoal {

/// An `arith` op on tensors, or a `linalg` op with one such op for a body.
struct Elementwise {
  static std::optional<Elementwise> match(Operation *op);
  /// Matches only a sum or difference of two whole tensors.
  static std::optional<Elementwise> matchSum(Operation *op);

  /// Whether it is a sum or difference of two separate values.
  bool isSum() const;
  bool subtracts() const;

  struct Operand {
    /// A tensor, or a scalar that the body takes from elsewhere.
    Value value;
    /// Whether it is a tensor that is read in step with the result.
    bool isWhole;
  };

  Operation *arithmetic;
  SmallVector<Operand, 2> operands;
};

/// Whether no op but `user` uses `value`.
bool isOnlyFor(Value value, Operation *user);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_SIMPLIFY_ELEMENTWISE_H
