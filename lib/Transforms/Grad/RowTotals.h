/// \file
/// Summing the rows that have the same key, with no atomics.

#ifndef SHOAL_TRANSFORMS_GRAD_ROWTOTALS_H
#define SHOAL_TRANSFORMS_GRAD_ROWTOTALS_H

#include "Cotangent.h"

namespace mlir::shoal {

/// Each row is linked to the next with its key, and log2(rows) rounds of
/// pointer jumping leave a key's total in its first row. The order of the
/// additions depends only on the keys. Finding the links takes rows * (rows +
/// keys) comparisons, so this is for devices that do many at once.
class RowTotals {
public:
  /// The most rows plus keys for which a GPU compares one row with them all in
  /// less time than the host takes to read its key and launch its addition.
  static constexpr int64_t maxCount = 1 << 22;

  /// `rows` is a matrix that is not empty, and `keys` has an i32 below
  /// `keyCount` for each row.
  RowTotals(TensorBuilder &builder, Value rows, Value keys, int64_t keyCount);

  /// In a kernel, one element of the total of `key`, or zero if no row has it.
  Value get(Value key, Value column);

private:
  /// For each of `wanted`, the first row with that key, or `end`. With
  /// `onlyLater`, the first after its own position.
  Value findRows(Value wanted, Value keys, bool onlyLater);
  /// The element of `tensor` in `row`, or `otherwise` if that is `end`.
  Value follow(Value tensor, Value row, ValueRange column, Value otherwise);
  Value getPosition(unsigned loop);

  TensorBuilder &builder;
  /// The number of rows, which stands for none.
  Value end;
  Value zero, sums, firsts;
};

/// Takes what `RowTotals` does, for a device that runs loops itself. In the
/// result the last row with each key has that key's total, which was added up
/// in f64, and the other rows are zero.
Value mergeRows(TensorBuilder &builder, Value rows, Value keys,
                int64_t keyCount);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_GRAD_ROWTOTALS_H
