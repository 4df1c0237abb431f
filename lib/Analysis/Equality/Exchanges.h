/// \file
/// What each collective makes of the equality of its operands.

#ifndef SHOAL_ANALYSIS_EQUALITY_EXCHANGES_H
#define SHOAL_ANALYSIS_EQUALITY_EXCHANGES_H

#include "ReplicaConstants.h"

namespace mlir::shoal {

/// Answers each question only once.
class Exchanges {
public:
  explicit Exchanges(Partitions &partitions) : partitions(partitions) {}

  /// What is known of a collective's root, if it has one.
  struct Root {
    Partition equal;
    ReplicaConstant known;
  };

  /// Where the result of `op` is equal if its input is within `input`. With
  /// `anyOrder`, each group reduces in an order of its own.
  Partition getResult(Collective op, Partition input, Root root, bool anyOrder);

  /// The replicas whose groups hold equal inputs, rank by rank.
  Partition getAlike(GroupAttr group, Partition input, bool anyOrder = false);

private:
  /// Gives the key of the member of `rank` among `members`.
  using Key = function_ref<int64_t(ArrayRef<int32_t> members, int64_t rank)>;
  /// The partition by `key`, which `name` stands for.
  Partition byMember(ArrayRef<Attribute> name, GroupAttr group, Key key);

  Partitions &partitions;
  DenseMap<Attribute, Partition> answers;
};

} // namespace mlir::shoal

#endif // SHOAL_ANALYSIS_EQUALITY_EXCHANGES_H
