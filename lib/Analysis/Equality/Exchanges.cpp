#include "Exchanges.h"
#include "shoal/Analysis/Equality.h"

#include <map>

namespace mlir::shoal {

bool dependsOnOrder(Reduction op) {
  return !op.getInput().getType().getElementType().isIntOrIndex() &&
         op.getKind() != Kind::Min && op.getKind() != Kind::Max;
}

/// The key of those that get zeros.
constexpr int64_t zeros = -1;

Partition Exchanges::byMember(ArrayRef<Attribute> name, GroupAttr group,
                              Key key) {
  auto question = llvm::to_vector(name);
  question.push_back(group);
  Partition &answer = answers[ArrayAttr::get(group.getContext(), question)];
  if (answer)
    return answer;
  std::vector<int64_t> keys(partitions.getReplicas());
  for (const auto &members : group.getGroups(partitions.getReplicas()))
    for (int64_t rank = 0; int32_t member : members)
      keys[member] = key(members, rank++);
  return answer =
             partitions.byKey([&](int32_t replica) { return keys[replica]; });
}

Partition Exchanges::getAlike(GroupAttr group, Partition input, bool anyOrder) {
  ArrayRef<int32_t> labels = input.getLabels();
  std::map<std::vector<int32_t>, int32_t> leaders;
  int32_t leader = 0;
  return byMember(
      {BoolAttr::get(group.getContext(), anyOrder), input.getKey()}, group,
      [&](ArrayRef<int32_t> members, int64_t rank) {
        if (anyOrder && members.size() > 1)
          return members.front();
        if (rank > 0)
          return leader;
        std::vector<int32_t> inputs;
        for (int32_t member : members)
          inputs.push_back(labels[member]);
        return leader =
                   leaders.try_emplace(inputs, members.front()).first->second;
      });
}

Partition Exchanges::getResult(Collective op, Partition input, Root root,
                               bool anyOrder) {
  GroupAttr group = op.getGroup();
  Attribute name = op->getName().getIdentifier();
  if (auto permute = dyn_cast<PermuteOp>(*op)) {
    DenseMap<int64_t, int64_t> senders;
    return byMember({name, permute.getPairs(), input.getKey()}, group,
                    [&](ArrayRef<int32_t> members, int64_t rank) -> int64_t {
                      if (senders.empty())
                        for (auto [from, to] : permute.getMoves())
                          senders[to] = from;
                      auto sender = senders.find(rank);
                      return sender == senders.end()
                                 ? zeros
                                 : input.getLabels()[members[sender->second]];
                    });
  }

  Partition alike = getAlike(group, input, anyOrder);
  if (isa<AllReduceOp, AllGatherOp>(op))
    return alike;
  if (isa<ReduceScatterOp, AllToAllOp>(op))
    return partitions.meet(alike, partitions.byRank(group));

  // A root that differs within a group, or is out of range, is an error of its
  // own, from which no second one should follow.
  bool isBroadcast = isa<BroadcastOp>(op);
  if (!root.known) {
    Partition same = partitions.meet(
        alike, partitions.join(root.equal, partitions.get(group)));
    return isBroadcast ? same : partitions.meet(same, partitions.byRank(group));
  }
  return byMember(
      {name, root.known, input.getKey(), alike.getKey()}, group,
      [&](ArrayRef<int32_t> members, int64_t rank) -> int64_t {
        int64_t chosen = std::clamp<int64_t>(getOn(root.known, members.front()),
                                             0, std::ssize(members) - 1);
        if (isBroadcast)
          return input.getLabels()[members[chosen]];
        return rank == chosen ? alike.getLabels()[members.front()] : zeros;
      });
}

} // namespace mlir::shoal
