#include "Selection.h"

#include "shoal/Analysis/TensorLifetimes.h"

namespace mlir::shoal {

/// A smaller argument may well be an input, and would save little.
constexpr int64_t leastBytes = 16 << 10;

/// The results that are not next state, and their elementwise sources.
static SetVector<Value> findPassedOn(func::FuncOp function,
                                     ArrayRef<Update> updates) {
  DenseSet<OpOperand *> nexts;
  for (const Update &update : updates)
    nexts.insert_range(update.nexts);
  SetVector<Value> found;
  for (OpOperand &result : function.front().getTerminator()->getOpOperands())
    if (!nexts.contains(&result))
      found.insert(skipReshapes(result.get()));
  Elements elements;
  for (size_t next = 0; next < found.size(); ++next)
    if (auto sources = elements.getSources(found[next]))
      for (OpOperand *source : *sources)
        found.insert(skipReshapes(source->get()));
  return found;
}

SmallVector<Value> addFrozenWeights(func::FuncOp function,
                                    std::vector<Update> &updates,
                                    Equality &equality) {
  Partitions &partitions = equality.getPartitions();
  // On a mesh, this tells a weight from a batch that a tensor group shares.
  SetVector<GroupAttr> dataGroups;
  for (const Update &update : updates)
    if (update.has(Update::Role::Gradient))
      dataGroups.insert(update.group);

  auto chooseGroup = [&](Value weight) -> GroupAttr {
    for (GroupAttr group : dataGroups)
      if (equality.isEqualWithin(weight, group))
        return group;
    Partition sharing = equality.of(weight);
    if (!dataGroups.empty() || sharing == partitions.none())
      return nullptr;
    GroupAttr group = partitions.getGroup(sharing);
    return group.isRagged() ? nullptr : group;
  };

  SetVector<Value> passedOn = findPassedOn(function, updates);
  SmallVector<Value> left;
  for (BlockArgument weight : function.getArguments()) {
    auto has = [&](StringRef name) {
      return function.getArgAttr(weight.getArgNumber(), name);
    };
    if (has(nextAttrName) || has(streamAttrName) || weight.use_empty() ||
        getBytes(getShapedType(weight)) < leastBytes)
      continue;
    GroupAttr group = chooseGroup(weight);
    if (!group)
      continue;
    if (passedOn.contains(weight)) {
      left.push_back(weight);
      continue;
    }
    Update &update = updates.emplace_back();
    update.parts.push_back({weight, Update::Role::State, {}});
    llvm::append_range(update.parts.front().escapes,
                       llvm::make_pointer_range(weight.getUses()));
    update.nexts.push_back(nullptr);
    update.group = group;
    update.size = countElements(weight);
  }
  return left;
}

} // namespace mlir::shoal
