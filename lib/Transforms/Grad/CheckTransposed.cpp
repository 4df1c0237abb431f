/// \file
/// A custom backward function gets shares of a cotangent and returns shares.
/// Frameworks such as Megatron-LM pass whole cotangents, and their backward
/// functions would be wrong here by a factor of a group's size. This tells them
/// by what lies between each result and each input, in both passes.

#include "Rules.h"
#include "Transforms/Utils/Inlining.h"

#include "shoal/Dialect/Shoal/GradOps.h"

namespace mlir::shoal {
namespace {

/// What lies on the paths from a result to a value, for the members of a group.
struct Paths {
  /// One collective for each kind of op and group.
  SmallVector<Collective, 2> collectives;
  /// Some path has no exchange between the members.
  bool isLocal = false;
  /// On some path the members come to differ before its first exchange, or
  /// after its last.
  bool differsFirst = false, differsLast = false;
  /// Some path has a call that may exchange anything.
  bool isOpaque = false;

  bool operator==(const Paths &) const = default;

  void add(Collective op) {
    if (llvm::none_of(collectives, [&](Collective known) {
          return known->getName() == op->getName() &&
                 known.getGroup() == op.getGroup();
        }))
      collectives.push_back(op);
  }

  void merge(const Paths &other) {
    for (Collective op : other.collectives)
      add(op);
    isLocal |= other.isLocal;
    differsFirst |= other.differsFirst;
    differsLast |= other.differsLast;
    isOpaque |= other.isOpaque;
  }
};

/// The dependences of one pass, directed from the results to the inputs.
class Flow {
public:
  Flow(const Activity &activity, ValueRange ends, ValueRange starts,
       Equality &equality, Backward &backward, bool isBackward)
      : partitions(backward.sharing.partitions) {
    for (Value value : activity.getPaths(ends, starts)) {
      Operation *op = value.getDefiningOp();
      // A scale that the members agree on moves no share.
      if (auto reduction = dyn_cast_if_present<Reduction>(op);
          isBackward && reduction &&
          llvm::is_contained({Kind::Min, Kind::Max}, reduction.getKind()))
        continue;
      SmallVector<Value, 2> sources = activity.getSources(value);
      if (isa_and_present<CustomGradOp>(op))
        sources = Sources(value).copied;
      func::FuncOp callee = op ? getCallee(op, backward.symbols) : nullptr;
      Edge edge{value, dyn_cast_if_present<Collective>(op), partitions.all(),
                equality.of(value),
                isa_and_present<InvokeOp>(op) ||
                    (callee && !isa<CustomGradOp>(op) &&
                     knowsReplicas(callee, backward.symbols))};
      if (edge.collective)
        groups.insert(edge.collective.getGroup());
      // Cotangents that differ may be added to shares at any time.
      for (Value source : sources)
        edge.before = partitions.meet(edge.before, equality.of(source));
      for (Value source : sources)
        if (isBackward)
          edges[source].push_back(edge);
        else
          edges[value].push_back({source, edge.collective, equality.of(source),
                                  edge.after, edge.isOpaque});
    }
  }

  DenseMap<Value, Paths> follow(Value result, Partition group) const {
    DenseMap<Value, Paths> found;
    found[result].isLocal = true;
    SetVector<Value> pending;
    pending.insert(result);
    while (!pending.empty()) {
      Value value = pending.pop_back_val();
      for (const Edge &edge : edges.lookup(value)) {
        Paths paths = cross(found[value], edge, group);
        Paths old = found[edge.to];
        found[edge.to].merge(paths);
        if (found[edge.to] != old)
          pending.insert(edge.to);
      }
    }
    return found;
  }

  /// The groups of the collectives.
  SetVector<GroupAttr> groups;

private:
  struct Edge {
    Value to;
    Collective collective;
    /// Where the operands and the result of the op on it are equal.
    Partition before, after;
    bool isOpaque;
  };

  Paths cross(Paths paths, Edge edge, Partition group) const {
    paths.isOpaque |= edge.isOpaque;
    if (edge.collective) {
      paths.add(edge.collective);
      Partition own = partitions.get(edge.collective.getGroup());
      if (partitions.meet(own, group) != partitions.none())
        paths.isLocal = paths.differsLast = false;
    } else if (partitions.refines(group, edge.before) &&
               !partitions.refines(group, edge.after)) {
      paths.differsFirst |= paths.isLocal;
      paths.differsLast = true;
    }
    return paths;
  }

  Partitions &partitions;
  DenseMap<Value, SmallVector<Edge, 2>> edges;
};

StringRef getTransposeName(Operation *op) {
  if (isa<AllGatherOp>(op))
    return ReduceScatterOp::getOperationName();
  if (isa<ReduceScatterOp>(op))
    return AllGatherOp::getOperationName();
  if (isa<BroadcastOp>(op))
    return ReduceOp::getOperationName();
  return isa<ReduceOp>(op) ? BroadcastOp::getOperationName()
                           : op->getName().getStringRef();
}

/// The paths between one result and one input in both passes.
struct Comparison {
  /// The first of `paths`' collectives that joins replicas which those of
  /// `others` do not, or null.
  Collective findUnmatched(const Paths &paths, const Paths &others) const {
    Partition joined = partitions.none();
    for (Collective other : others.collectives)
      joined = partitions.join(joined, partitions.get(other.getGroup()));
    for (Collective own : paths.collectives)
      if (!partitions.refines(partitions.get(own.getGroup()), joined))
        return own;
    return nullptr;
  }

  Collective findWithin(const Paths &paths, Partition group) const {
    for (Collective own : paths.collectives)
      if (partitions.meet(partitions.get(own.getGroup()), group) !=
          partitions.none())
        return own;
    return nullptr;
  }

  LogicalResult reportMissing(Collective missing, StringRef got) const {
    InFlightDiagnostic error = emitError(op->getLoc());
    error << "expected the backward function of a custom_vjp to exchange the "
             "replicas' shares of the cotangent for input "
          << input << ", as its forward pass has a "
          << missing->getName().getStringRef() << ", but got one that " << got
          << "; write only the forward pass, with no custom_vjp, or make the "
             "backward function its transpose";
    error.attachNote(missing.getLoc())
        << "its transpose is a " << getTransposeName(missing)
        << " of this result's cotangent; or move it out of the function, or "
           "use shoal.stop_gradient if it needs no derivative";
    return error;
  }

  LogicalResult reportExtra(Collective extra) const {
    InFlightDiagnostic error = emitError(extra.getLoc());
    error << "expected the backward function of a custom_vjp to return each "
             "replica's own share for input "
          << input << ", but got a " << extra->getName().getStringRef()
          << " of the cotangent; leave it out, since shoal.grad sums the "
             "shares, or write only the forward pass, with no custom_vjp";
    error.attachNote(op->getLoc()) << "the function is called here";
    return error;
  }

  /// `result`, `source` and `answer` say where the result, the input and its
  /// cotangent are equal.
  LogicalResult check(Partition group, Partition result, Partition source,
                      Partition answer) const {
    if (backward.isOpaque)
      return success();
    if (Collective missing = findUnmatched(forward, backward))
      return reportMissing(missing, "does not");
    if (forward.isOpaque)
      return success();
    if (Collective extra = findUnmatched(backward, forward))
      return reportExtra(extra);

    // Both passes have exchanges, but they may be at the wrong ends.
    Collective sent = findWithin(forward, group);
    bool endsEqual = partitions.refines(group, result);
    if (!sent || endsEqual == partitions.refines(group, source))
      return success();
    bool sumsByHand = llvm::any_of(backward.collectives, [](Operation *own) {
      return isa<PermuteOp, AllToAllOp>(own);
    });
    if (endsEqual && backward.differsFirst && !sumsByHand)
      return reportMissing(sent, "first uses its own share as the whole");
    Collective last = findWithin(backward, group);
    if (!endsEqual && forward.differsLast && last &&
        partitions.refines(group, answer))
      return reportExtra(last);
    return success();
  }

  Partitions &partitions;
  Operation *op;
  size_t input;
  Paths forward, backward;
};

} // namespace

LogicalResult checkTransposed(CustomGradOp op, func::FuncOp callee,
                              Backward &backward) {
  Sharing &sharing = backward.sharing;
  Partitions &partitions = sharing.partitions;
  Flow forward(backward.activity, op.getValues(), op.getInputs(),
               sharing.equality, backward, /*isBackward=*/false);
  if (forward.groups.empty() && !knowsReplicas(callee, backward.symbols))
    return success();

  // The shares of an equal result's cotangent are equal too.
  ArrayAttr attributes = callee.getArgAttrsAttr();
  for (auto [index, value] :
       llvm::enumerate(llvm::concat<Value>(op.getSaved(), op.getValues())))
    callee.setArgAttr(index, sharedAttrName,
                      partitions.getGroup(sharing.of(value)));
  Equality equality(callee);
  callee.setArgAttrsAttr(attributes);
  ValueRange cotangents = callee.getArguments().take_back(op.getNumResults());
  Operation *end = callee.front().getTerminator();
  Flow reverse(Activity(cotangents, end), end->getOperands(), cotangents,
               equality, backward, /*isBackward=*/true);

  forward.groups.insert_range(reverse.groups);
  for (GroupAttr attr : forward.groups) {
    Partition group = partitions.get(attr);
    for (auto [result, value, cotangent] :
         llvm::zip_equal(op.getResults(), op.getValues(), cotangents)) {
      if (!backward.activity.isActive(result))
        continue;
      DenseMap<Value, Paths> ahead = forward.follow(value, group);
      DenseMap<Value, Paths> behind = reverse.follow(cotangent, group);
      // One value may be several inputs.
      DenseMap<Value, Paths> byInput;
      for (auto [input, answer] : llvm::zip(op.getInputs(), end->getOperands()))
        if (behind.contains(answer) && backward.activity.isActive(input))
          byInput[input].merge(behind.at(answer));
      for (auto [index, input] : llvm::enumerate(op.getInputs())) {
        if (!byInput.contains(input))
          continue;
        Comparison both{partitions, op, index, ahead.lookup(input),
                        byInput.at(input)};
        if (failed(both.check(group, sharing.of(value), sharing.of(input),
                              equality.of(end->getOperand(index)))))
          return failure();
      }
    }
  }
  return success();
}

} // namespace mlir::shoal
