/// \file
/// Splits of the replicas into classes, and the lattice that they form.

#ifndef SHOAL_ANALYSIS_PARTITION_H
#define SHOAL_ANALYSIS_PARTITION_H

#include "shoal/Dialect/Shoal/Shoal.h"

namespace mlir::shoal {

/// A split of the replicas into classes. Unlike a group, a class has no order.
/// The context owns and uniques it, so it is as cheap as a pointer.
class Partition {
public:
  Partition() = default;
  explicit operator bool() const { return bool(labels); }
  bool operator==(const Partition &) const = default;

  /// Each replica's class. Classes count from 0, by their lowest members.
  ArrayRef<int32_t> getLabels() const { return labels.asArrayRef(); }
  /// Stands for the partition as the key of a map.
  Attribute getKey() const { return labels; }

private:
  friend class Partitions;
  explicit Partition(DenseI32ArrayAttr labels) : labels(labels) {}

  DenseI32ArrayAttr labels;
};

/// The operations on partitions of one number of replicas. Each remembers its
/// answers, so only the first of like questions takes time in that number.
class Partitions {
public:
  Partitions(MLIRContext *context, int64_t replicas);

  int64_t getReplicas() const { return replicas; }
  /// One class of all replicas.
  Partition all() const { return everyone; }
  /// Each replica alone.
  Partition none() const { return alone; }

  /// The replicas with the same key form a class.
  Partition byKey(function_ref<int64_t(int32_t replica)> key) const;
  /// The groups as classes.
  Partition get(GroupAttr group);
  /// The replicas with the same rank in `group` form a class.
  Partition byRank(GroupAttr group);
  /// The classes as groups in their canonical spelling, ranked by replica id.
  GroupAttr getGroup(Partition partition);

  /// Together in both: what a value computed from two others is equal within.
  Partition meet(Partition a, Partition b);
  /// Connected through either: what a value equal within both is equal within.
  Partition join(Partition a, Partition b);
  /// Whether each class of `fine` lies inside a class of `coarse`.
  bool refines(Partition fine, Partition coarse) {
    return meet(fine, coarse) == fine;
  }
  /// Classes that each lie inside a class of `coarse`, and hold one member of
  /// each class of `fine` there: a grid's columns, given its rows. Null unless
  /// those classes of `fine` have one size. `fine` must refine `coarse`.
  Partition across(Partition fine, Partition coarse);

private:
  enum class Question { Groups, Ranks, Meet, Join, Across };
  Partition remember(Question question, Attribute a, Attribute b,
                     function_ref<Partition()> answer);

  MLIRContext *context;
  int64_t replicas;
  Partition everyone, alone;
  DenseMap<std::tuple<Question, Attribute, Attribute>, Partition> answers;
  DenseMap<Attribute, GroupAttr> spellings;
};

} // namespace mlir::shoal

#endif // SHOAL_ANALYSIS_PARTITION_H
