/// \file
/// The two ways to launch several calls as one, and what each costs.

#ifndef SHOAL_TRANSFORMS_SCHEDULE_BUCKETS_H
#define SHOAL_TRANSFORMS_SCHEDULE_BUCKETS_H

#include "shoal/Analysis/CostModel.h"

namespace mlir::shoal {

/// A blocking call, or the group of sends and receives that is a `permute`.
struct Launch {
  /// The op's name, its communicator, element type, kind and root.
  using Family = std::tuple<OperationName, Attribute, Type, int, Value>;

  static Launch of(Operation *op, const CostModel &costs,
                   SymbolTableCollection &symbols);
  static SmallVector<CallShape, 1> getShapes(Operation *op,
                                             SymbolTableCollection &symbols);

  /// None if it must be launched alone.
  std::optional<Family> findFamily() const;

  Operation *op;
  SmallVector<CallShape, 1> shapes;
  int64_t bytes = 0;
  int64_t ranks = 1;
  /// The temporary that can become a part of a bucket, or null.
  Value part;
  /// The copies into and out of a bucket. Infinite if it fits in none.
  double copyUs = 0;
};

struct BucketCosts {
  BucketCosts(ArrayRef<const Launch *> members, const CostModel &costs);

  double groupedUs = 0, packedUs = 0;
  int64_t bytes = 0;
  /// The memory that packing takes beyond the members' own.
  int64_t copiedBytes = 0;
};

/// Each of these replaces launches of one family that follow each other, and
/// do not depend on each other. It returns the one that takes their place.

/// Puts them in one `nccl.group`.
Operation *groupCalls(ArrayRef<const Launch *> members);
/// Makes one call on a bucket. Temporaries become views of it, so that their
/// producers write there, and other buffers are copied.
Operation *packCalls(ArrayRef<const Launch *> members);
/// Makes one call if their buffers lie end to end already, and else nothing.
Operation *joinNeighbours(ArrayRef<const Launch *> members);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_SCHEDULE_BUCKETS_H
