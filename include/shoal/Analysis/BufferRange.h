/// \file
/// Which bytes a buffer covers, and which an op touches.

#ifndef SHOAL_ANALYSIS_BUFFERRANGE_H
#define SHOAL_ANALYSIS_BUFFERRANGE_H

#include "mlir/IR/Operation.h"

namespace mlir::shoal {

/// A buffer lies within bytes [begin, end) of `root`, which is an argument, an
/// allocation or a global. Different roots share no memory that is written.
struct BufferRange {
  /// Follows `shoal.view` and `memref.view` to the root.
  static BufferRange of(Value buffer);

  bool mayOverlap(const BufferRange &other) const {
    return root == other.root &&
           std::max(begin, other.begin) < std::min(end, other.end);
  }
  /// Whether both are known to start and to end at the same byte.
  bool isSame(const BufferRange &other) const {
    return exact && other.exact && root == other.root && begin == other.begin &&
           end == other.end;
  }

  Value root;
  int64_t begin = 0;
  int64_t end = 0;
  /// False if an offset is known only at run time, so that the range is that of
  /// an enclosing buffer.
  bool exact = true;
};

/// The uses of `buffer` and of its `shoal.view`s, other than by those views.
SmallVector<OpOperand *> getUsesThroughViews(Value buffer);

/// The `memref.alloc` of which `buffer` is all, in order, or null.
Value getFilledTemporary(Value buffer);

/// Gives the uses of `temporary` a view of `whole`, `bytes` from its start.
/// `whole` must be a root that is known in the temporary's block.
void placeInside(Value temporary, Value whole, int64_t bytes);

/// A read or write of a buffer.
struct Access {
  Operation *op;
  BufferRange range;
  bool writes;
};

/// The accesses of `op` and the ops inside it.
SmallVector<Access> getAccesses(Operation *op);

/// Returns an access of each list such that the order of the two can matter.
std::optional<std::pair<Access, Access>> findConflict(ArrayRef<Access> earlier,
                                                      ArrayRef<Access> later);

} // namespace mlir::shoal

#endif // SHOAL_ANALYSIS_BUFFERRANGE_H
