/// \file
/// A linalg op on buffers, seen as loops that step through memory.

#ifndef SHOAL_ANALYSIS_LOOPNEST_H
#define SHOAL_ANALYSIS_LOOPNEST_H

#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"

namespace mlir::shoal {

/// Operands are numbered as in the op, and distances count their elements.
/// Operand i is accessed at `offsets[i]` plus, for each loop, the loop's index
/// times its `strides[i]`.
struct LoopNest {
  struct Loop {
    int64_t size;
    bool reduces;
    /// Zero for a scalar operand and for one that is not linear.
    SmallVector<int64_t> strides;
    /// Which of the op's loops this is, if `linalg.index` or the map of an
    /// operand that is not linear needs its index. It then merges with no
    /// other.
    std::optional<unsigned> pinned;
  };

  /// The loops of `op` in its own order, without those of size 1. Each shaped
  /// operand must satisfy `isBuffer`.
  static LoopNest of(linalg::LinalgOp op);

  /// Whether every operand's address is linear in the loop indices.
  bool isLinear() const;
  /// Whether the body never runs.
  bool isEmpty() const;

  /// Puts the loops in falling order of `key`. Ties keep their order, and so do
  /// the reducing loops among themselves, so no result changes.
  void orderBy(function_ref<int64_t(const Loop &)> key);
  /// Orders the loops by the magnitude of one operand's strides.
  void orderByOperand(unsigned operand);
  /// Joins neighbours that every operand steps through as through one loop.
  void merge();

  /// Outermost first.
  SmallVector<Loop> loops;
  /// None for an operand that is not linear.
  SmallVector<std::optional<int64_t>> offsets;
};

} // namespace mlir::shoal

#endif // SHOAL_ANALYSIS_LOOPNEST_H
