/// \file
/// On which replicas each value is provably equal; see
/// `docs/guide/equality.md`.

#ifndef SHOAL_ANALYSIS_EQUALITY_H
#define SHOAL_ANALYSIS_EQUALITY_H

#include "shoal/Analysis/Partition.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir {
class DataFlowSolver;
} // namespace mlir

namespace mlir::shoal {

/// What is equal where in one function, given its arguments' `shoal.shared` and
/// `shoal.split`. The module must have its replica count. A call that is not
/// inlined, and a value made after the analysis, are equal nowhere. Once an op
/// is erased, ask only about older values: a new one may have its address.
///
/// Inside a branch or loop, "equal" compares the replicas that get there, in
/// the same iteration. `ofControl` and `reaching` say which those are.
class Equality {
public:
  explicit Equality(func::FuncOp function);
  ~Equality();

  Partitions &getPartitions() { return partitions; }

  /// Where `value` is equal mathematically. The bits are equal too if float
  /// reductions fold in rank order, which `shoal-pin-equality` sees to wherever
  /// a check relies on it.
  Partition of(Value value);
  /// Where its bits are equal, in whatever order each group sums its floats.
  Partition bitsOf(Value value);

  bool isEqualWithin(Value value, GroupAttr group) {
    return partitions.refines(partitions.get(group), of(value));
  }
  bool hasEqualBitsWithin(Value value, GroupAttr group) {
    return partitions.refines(partitions.get(group), bitsOf(value));
  }

  /// The replicas that take the same arm of `op`, or have the same trip count.
  Partition ofControl(Operation *op);
  /// The replicas that reach `op` together: they agree on all around it.
  Partition reaching(Operation *op);

  /// Where the `shoal.shared` and `shoal.split` among the attributes of an
  /// argument or result, which may be null, say that it is equal.
  Partition ofLayout(DictionaryAttr attributes);

  /// For a value that may differ within `wanted`, adds notes that trace the
  /// difference to where it entered, and name the collective that fixes it.
  void explain(InFlightDiagnostic &diagnostic, Value value, Partition wanted);

private:
  class Flow;

  Partitions partitions;
  std::unique_ptr<DataFlowSolver> solver;
  Flow *flow;
};

/// The values that choose the arm of `op` or its trip count.
SmallVector<Value> getControls(Operation *op);

/// The values that one value's contents come from, on its own replica or, for a
/// collective, on its peers.
struct Sources {
  explicit Sources(Value value);
  /// All of them, with the values that `chooser` looks at.
  SmallVector<Value> getAll() const;

  /// Each element of the value is an element of one of these...
  SmallVector<Value, 2> copied;
  /// ...or else it is computed from these.
  SmallVector<Value, 2> used;
  /// The branch or loop that decides which copy it is, if any.
  Operation *chooser = nullptr;
};

/// Whether the bits that `op` gives depend on the order of its members.
bool dependsOnOrder(Reduction op);

/// A group as messages show it, such as "<consecutive 2>".
std::string describe(GroupAttr group);

} // namespace mlir::shoal

#endif // SHOAL_ANALYSIS_EQUALITY_H
