#include "Updates.h"

#include "shoal/Analysis/TensorLifetimes.h"

#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::shoal {
namespace {
using Role = Update::Role;

/// Grows the updates backwards from next state, then adds the sums over them.
class Finder {
public:
  Finder(func::FuncOp function, Equality &equality)
      : function(function), equality(equality) {}

  std::vector<Update> find(bool deterministic) {
    Operation *terminator = function.front().getTerminator();
    for (BlockArgument argument : function.getArguments())
      if (auto next = function.getArgAttrOfType<IntegerAttr>(
              argument.getArgNumber(), nextAttrName);
          next && countElements(argument) > 1)
        nexts[argument] = &terminator->getOpOperand(next.getInt());
    for (auto [state, next] : nexts) {
      add(state);
      join(state, *next);
    }
    SmallVector<Sum> sums;
    function.walk([&](linalg::GenericOp kernel) {
      if (std::optional<Sum> sum = elements.findSum(kernel);
          sum && isOverUpdates(kernel) &&
          !(deterministic && isa<arith::AddFOp, arith::MulFOp>(sum->combiner)))
        sums.push_back(*sum);
    });
    for (const Sum &sum : sums)
      for (OpOperand *term : elements.getVaryingInputs(sum.kernel))
        join(getFirstTerm(sum), *term);

    llvm::MapVector<Value, Update, DenseMap<Value, unsigned>,
                    std::vector<std::pair<Value, Update>>>
        updates;
    for (auto [state, next] : nexts) {
      Update &update = updates[classes.getLeaderValue(state)];
      update.parts.push_back({state, Role::State, {}});
      update.nexts.push_back(next);
    }
    for (const Sum &sum : sums)
      updates[classes.getLeaderValue(getFirstTerm(sum))].sums.push_back(sum);
    std::vector<Update> found;
    for (Update &update : llvm::make_second_range(updates)) {
      listParts(update);
      chooseGroup(update);
      found.push_back(std::move(update));
    }
    return found;
  }

private:
  Value getFirstTerm(const Sum &sum) {
    return skipReshapes(elements.getVaryingInputs(sum.kernel).front()->get());
  }

  /// Makes `value` part of some update, unless it is taken whole.
  bool add(Value value) {
    if (classes.contains(value))
      return true;
    if (elements.isUniform(value))
      return false;
    auto found = elements.getSources(value);
    if (!found && !nexts.contains(value) && !value.getDefiningOp<AllReduceOp>())
      return false;
    classes.insert(value);
    if (!found)
      return true;
    sources[value] = *found;
    for (OpOperand *source : *found)
      join(value, *source);
    for (Value sibling : getSiblings(value))
      if (add(sibling))
        classes.unionSets(value, sibling);
    return true;
  }

  void join(Value value, OpOperand &use) {
    inner.insert(&use);
    if (Value source = skipReshapes(use.get()); add(source))
      classes.unionSets(value, source);
  }

  /// What a term is made of: only old state, which is whole if it is a weight,
  /// or also of what updates compute, or of something foreign to them.
  enum class Origin { State, Update, Foreign };

  Origin getOrigin(ArrayRef<OpOperand *> uses, linalg::GenericOp reader) {
    Origin origin = Origin::State;
    for (OpOperand *use : uses) {
      Value value = skipReshapes(use->get());
      if (!isDoneAlike(reader, value))
        return Origin::Foreign;
      origin = std::max(origin, getOrigin(value));
    }
    return origin;
  }

  /// Whether all who share `value` come to `reader`, with the same inputs.
  /// Otherwise they cannot each do a part of its work.
  bool isDoneAlike(linalg::GenericOp reader, Value value) {
    Partitions &partitions = equality.getPartitions();
    Partition alike = equality.reaching(reader);
    SetVector<Value> inputs;
    getUsedValuesDefinedAbove(reader.getRegion(), inputs);
    inputs.insert_range(reader.getInputs());
    for (Value input : inputs)
      alike = partitions.meet(alike, equality.of(input));
    return partitions.refines(equality.of(value), alike);
  }

  Origin getOrigin(Value value) {
    if (classes.contains(value))
      return nexts.contains(value) ? Origin::State : Origin::Update;
    if (auto known = origins.find(value); known != origins.end())
      return known->second;
    Origin origin = Origin::Foreign;
    if (auto kernel = value.getDefiningOp<linalg::GenericOp>())
      if (auto found = elements.getSources(value))
        origin = getOrigin(*found, kernel);
    return origins[value] = origin;
  }

  bool isOverUpdates(linalg::GenericOp kernel) {
    SmallVector<OpOperand *> terms = elements.getVaryingInputs(kernel);
    // The shares are added up where the terms are.
    return getOrigin(terms, kernel) == Origin::Update &&
           llvm::all_of(terms, [&](OpOperand *term) {
             return skipReshapes(term->get()).getParentBlock() ==
                    kernel->getBlock();
           });
  }

  /// The order follows the operands, so like updates list their parts alike.
  void listParts(Update &update) {
    SetVector<Value> listed;
    auto list = [&](ArrayRef<OpOperand *> uses) {
      for (OpOperand *use : uses)
        if (!elements.isUniform(use->get()))
          listed.insert(skipReshapes(use->get()));
    };
    for (const Update::Part &state : update.parts)
      listed.insert(state.value);
    list(update.nexts);
    for (const Sum &sum : update.sums)
      list(elements.getVaryingInputs(sum.kernel));
    update.parts.clear();
    for (size_t next = 0; next < listed.size(); ++next) {
      Update::Part part{listed[next], Role::Whole, {}};
      if (auto found = sources.find(part.value); found != sources.end()) {
        part.role = Role::Computed;
        list(found->second);
        listed.insert_range(getSiblings(part.value));
      } else if (classes.contains(part.value)) {
        part.role = nexts.contains(part.value) ? Role::State : Role::Gradient;
      }
      if (part.role != Role::Whole)
        findEscapes(part.value, part.escapes);
      update.parts.push_back(std::move(part));
    }
    update.size = countElements(listed.front());
  }

  void findEscapes(Value value, SmallVectorImpl<OpOperand *> &escapes) {
    for (OpOperand &use : value.getUses())
      if (isReshape(use.getOwner()))
        findEscapes(use.getOwner()->getResult(0), escapes);
      else if (!inner.contains(&use))
        escapes.push_back(&use);
  }

  bool canShare(const Update &update, GroupAttr group) {
    auto isEqual = [&](Value value) {
      return equality.isEqualWithin(value, group);
    };
    return !group.isRagged() &&
           group.getLargestSize(equality.getPartitions().getReplicas()) > 1 &&
           llvm::all_of(update.parts,
                        [&](auto &part) { return isEqual(part.value); }) &&
           llvm::all_of(update.sums, [&](const Sum &sum) {
             return isEqual(sum.kernel->getResult(0));
           });
  }

  /// Takes the group of a gradient, or else all that share the state.
  void chooseGroup(Update &update) {
    Partitions &partitions = equality.getPartitions();
    SmallVector<GroupAttr> groups;
    Partition sharing = partitions.all();
    for (Update::Part &part : update.parts)
      if (part.role == Role::Gradient)
        groups.push_back(part.value.getDefiningOp<AllReduceOp>().getGroup());
      else if (part.role == Role::State)
        sharing = partitions.meet(sharing, equality.of(part.value));
    groups.push_back(partitions.getGroup(sharing));
    const auto *group = llvm::find_if(
        groups, [&](GroupAttr group) { return canShare(update, group); });
    if (group != groups.end())
      update.group = *group;
    for (Update::Part &part : update.parts)
      if (part.role == Role::Gradient &&
          part.value.getDefiningOp<AllReduceOp>().getGroup() != update.group)
        part = {part.value, Role::Whole, {}};
  }

  func::FuncOp function;
  Equality &equality;
  Elements elements;
  llvm::MapVector<Value, OpOperand *> nexts;
  llvm::EquivalenceClasses<Value> classes;
  DenseMap<Value, SmallVector<OpOperand *>> sources;
  /// The uses that are elementwise work of an update.
  DenseSet<OpOperand *> inner;
  DenseMap<Value, Origin> origins;
};

} // namespace

bool Update::gathersMore() const {
  auto isNextWeight = [&](Value value) {
    return llvm::any_of(llvm::zip_equal(getStates(), nexts), [&](auto pair) {
      auto [state, next] = pair;
      return !state.escapes.empty() && skipReshapes(next->get()) == value;
    });
  };
  return llvm::any_of(parts, [&](const Part &part) {
    return part.role != Role::State && !part.escapes.empty() &&
           !isNextWeight(part.value);
  });
}

std::vector<Update> findUpdates(func::FuncOp function, Equality &equality,
                                bool deterministic) {
  return Finder(function, equality).find(deterministic);
}

} // namespace mlir::shoal
