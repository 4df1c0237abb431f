/// \file
/// Integers that are known at compile time on each replica: constants, ranks,
/// and arithmetic on them.

#ifndef SHOAL_ANALYSIS_EQUALITY_REPLICACONSTANTS_H
#define SHOAL_ANALYSIS_EQUALITY_REPLICACONSTANTS_H

#include "shoal/Analysis/Partition.h"

namespace mlir::shoal {

/// A sign-extended number for each replica, or one for all; of a tensor, what
/// every element is. Null stands for unknown.
using ReplicaConstant = DenseI64ArrayAttr;

inline int64_t getOn(ArrayRef<int64_t> constant, int32_t replica) {
  return constant[constant.size() == 1 ? 0 : replica];
}

/// Computes such constants, each only once.
class ReplicaConstants {
public:
  explicit ReplicaConstants(Partitions &partitions) : partitions(partitions) {}

  /// The result of `op`, if its known operands decide it on every replica.
  ReplicaConstant evaluate(Operation *op,
                           function_ref<ReplicaConstant(Value)> lookUp);
  /// The trip count of a loop with these signed bounds.
  ReplicaConstant computeTripCount(ReplicaConstant begin, ReplicaConstant end,
                                   ReplicaConstant step);
  /// The replicas that have the same number.
  Partition getPartition(ReplicaConstant constant);

private:
  using Rule = function_ref<std::optional<int64_t>(ArrayRef<int64_t>)>;
  /// Applies `rule`, which `name` stands for, on every replica.
  ReplicaConstant map(ArrayRef<Attribute> name,
                      ArrayRef<ReplicaConstant> operands, Rule rule);
  ReplicaConstant getRanks(GroupAttr group);

  Partitions &partitions;
  DenseMap<Attribute, ReplicaConstant> results;
  DenseMap<Attribute, Partition> classes;
};

} // namespace mlir::shoal

#endif // SHOAL_ANALYSIS_EQUALITY_REPLICACONSTANTS_H
