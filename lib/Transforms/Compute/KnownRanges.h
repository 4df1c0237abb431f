/// \file
/// Cheap bounds on integers, from constants and loop counters.

#ifndef SHOAL_TRANSFORMS_COMPUTE_KNOWNRANGES_H
#define SHOAL_TRANSFORMS_COMPUTE_KNOWNRANGES_H

#include "mlir/Interfaces/InferIntRangeInterface.h"

namespace mlir::shoal {

/// Learns ranges in one forward walk. Upstream's analysis will not do: it
/// assumes that undefined behaviour never happens, and iterates over loops.
class KnownRanges {
public:
  /// Learns about the results and loop counters of `op`, which has no overflow
  /// flags. Call it after the ops that define the operands.
  void learn(Operation *op);

  /// The range of an integer, or of all elements of a tensor of them.
  ConstantIntRanges get(Value value) const;

  /// Whether `value`, read as signed, is known to lie from `low` to `high`.
  bool isWithin(Value value, int64_t low, int64_t high) const;

private:
  void learnCounter(Value counter, OpFoldResult begin, OpFoldResult end,
                    OpFoldResult step);
  void learnIndex(Value index, int64_t size);

  DenseMap<Value, ConstantIntRanges> ranges;
};

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_COMPUTE_KNOWNRANGES_H
