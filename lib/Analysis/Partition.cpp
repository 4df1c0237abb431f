#include "shoal/Analysis/Partition.h"

#include "llvm/ADT/IntEqClasses.h"

#include <unordered_map>

namespace mlir::shoal {

Partitions::Partitions(MLIRContext *context, int64_t replicas)
    : context(context), replicas(replicas) {
  std::vector<int32_t> labels(replicas);
  everyone = Partition(DenseI32ArrayAttr::get(context, labels));
  std::iota(labels.begin(), labels.end(), 0);
  alone = Partition(DenseI32ArrayAttr::get(context, labels));
}

Partition Partitions::byKey(function_ref<int64_t(int32_t)> key) const {
  // Small keys, which most are, need no hashing.
  std::vector<int32_t> small(replicas, -1), labels(replicas);
  std::unordered_map<int64_t, int32_t> large;
  int32_t classes = 0;
  for (int32_t replica = 0; replica < replicas; ++replica) {
    int64_t own = key(replica);
    int32_t &label = own >= 0 && own < replicas
                         ? small[own]
                         : large.try_emplace(own, -1).first->second;
    if (label < 0)
      label = classes++;
    labels[replica] = label;
  }
  return Partition(DenseI32ArrayAttr::get(context, labels));
}

Partition Partitions::remember(Question question, Attribute a, Attribute b,
                               function_ref<Partition()> answer) {
  if (Partition known = answers.lookup({question, a, b}))
    return known;
  Partition partition = answer();
  answers[{question, a, b}] = partition;
  return partition;
}

Partition Partitions::get(GroupAttr group) {
  return remember(Question::Groups, group, {}, [&] {
    std::vector<int32_t> leaders(replicas);
    for (const auto &members : group.getGroups(replicas))
      for (int32_t member : members)
        leaders[member] = members.front();
    return byKey([&](int32_t replica) { return leaders[replica]; });
  });
}

Partition Partitions::byRank(GroupAttr group) {
  return remember(Question::Ranks, group, {}, [&] {
    std::vector<int32_t> ranks(replicas);
    for (const auto &members : group.getGroups(replicas))
      for (int32_t rank = 0; int32_t member : members)
        ranks[member] = rank++;
    return byKey([&](int32_t replica) { return ranks[replica]; });
  });
}

GroupAttr Partitions::getGroup(Partition partition) {
  GroupAttr &group = spellings[partition.getKey()];
  if (group)
    return group;
  ArrayRef<int32_t> labels = partition.getLabels();
  std::vector<SmallVector<int64_t, 2>> classes(*llvm::max_element(labels) + 1);
  for (int64_t replica = 0; int32_t label : labels)
    classes[label].push_back(replica++);
  auto listed = llvm::map_to_vector(classes, [&](ArrayRef<int64_t> members) {
    return DenseI64ArrayAttr::get(context, members);
  });
  return group = GroupAttr::get(context, GroupForm::Listed, 1, 1, listed)
                     .getCanonical(replicas);
}

Partition Partitions::meet(Partition a, Partition b) {
  if (a == b || a == alone || b == everyone)
    return a;
  if (b == alone || a == everyone)
    return b;
  return remember(Question::Meet, a.getKey(), b.getKey(), [&] {
    ArrayRef<int32_t> left = a.getLabels(), right = b.getLabels();
    int64_t width = *llvm::max_element(right) + 1;
    return byKey([&](int32_t replica) {
      return left[replica] * width + right[replica];
    });
  });
}

Partition Partitions::join(Partition a, Partition b) {
  if (refines(a, b))
    return b;
  if (refines(b, a))
    return a;
  return remember(Question::Join, a.getKey(), b.getKey(), [&] {
    // The classes of `a`, and after them those of `b`.
    llvm::IntEqClasses connected(2 * replicas);
    for (auto [left, right] : llvm::zip_equal(a.getLabels(), b.getLabels()))
      connected.join(left, replicas + right);
    connected.compress();
    ArrayRef<int32_t> labels = a.getLabels();
    return byKey([&](int32_t replica) { return connected[labels[replica]]; });
  });
}

Partition Partitions::across(Partition fine, Partition coarse) {
  return remember(Question::Across, fine.getKey(), coarse.getKey(), [&] {
    std::vector<int32_t> sizes(replicas), sizeWithin(replicas);
    for (int32_t label : fine.getLabels())
      ++sizes[label];
    for (auto [inner, outer] :
         llvm::zip_equal(fine.getLabels(), coarse.getLabels()))
      if (int32_t other = std::exchange(sizeWithin[outer], sizes[inner]);
          other != 0 && other != sizes[inner])
        return Partition();
    return meet(coarse, byRank(getGroup(fine)));
  });
}

} // namespace mlir::shoal
