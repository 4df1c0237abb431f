#include "Runtime/Array/HostLayout.h"

#include "shoal/Runtime/Error.h"

#include <algorithm>
#include <map>
#include <ranges>

namespace shoal::runtime {

HostLayout::HostLayout(const Tensor &tensor, int64_t replicas)
    : map(tensor), whole(tensor.shape), local(tensor.shape), held(replicas) {
  if (!tensor.cuts.empty()) {
    split(tensor.cuts);
    reason = "it is split among the replicas, so it is given whole";
  } else if (tensor.shared.size() == 1) {
    stack(tensor.shared, /*leadingAxis=*/false);
    reason = "all replicas share it, so it has no axis for them";
  } else if (!tensor.shared.empty()) {
    stack(tensor.shared, /*leadingAxis=*/true);
    reason = concat("it has a leading axis of ", tensor.shared.size(),
                    ", with one entry for each group that shares it");
  } else {
    Groups alone;
    for (int32_t replica = 0; replica < replicas; ++replica)
      alone.push_back({replica});
    stack(alone, /*leadingAxis=*/true);
    reason = concat("it has a leading axis of ", replicas,
                    ", with one entry for each replica");
  }

  std::optional<int64_t> all = byteCount(whole, tensor.type->bytes);
  std::optional<int64_t> one = byteCount(local, tensor.type->bytes);
  if (!all || !one)
    fail(tensor.location, ": expected '", tensor.name,
         "' to have less than 2^63 bytes, but it is ",
         spellType(whole, tensor.type->name));
  wholeBytes = *all;
  pieceBytes = *one;
  shard(tensor);
}

void HostLayout::shard(const Tensor &tensor) {
  for (const std::vector<int32_t> &group : tensor.shardedOver)
    for (int32_t member : group)
      if (held[member] != held[group.front()])
        fail(tensor.location, ": expected the replicas that '", tensor.name,
             "' is sharded over to have one value of it, but replicas ",
             group.front(), " and ", member, " may have two");
  if (tensor.shardedOver.empty()) {
    for (Piece &piece : boxes)
      piece.part = map.partOf(piece.owner);
    return;
  }

  std::vector<Piece> parts;
  std::map<std::tuple<int32_t, int64_t, int64_t>, int32_t> known;
  for (int64_t replica = 0; replica < std::ssize(held); ++replica) {
    StorageMap::Part part = map.partOf(replica);
    const Piece &box = boxes[held[replica]];
    auto [entry, isNew] =
        known.try_emplace({held[replica], part.begin, part.bytes},
                          static_cast<int32_t>(parts.size()));
    if (isNew)
      parts.push_back({box.origin, box.extent, replica, part});
    held[replica] = entry->second;
  }
  boxes = std::move(parts);
}

void HostLayout::stack(const Groups &groups, bool leadingAxis) {
  if (leadingAxis) {
    whole.insert(whole.begin(), std::ssize(groups));
    local.insert(local.begin(), 1);
  }
  for (int32_t index = 0; index < std::ssize(groups); ++index) {
    Piece piece{Shape(local.size()), local, std::ranges::min(groups[index])};
    if (leadingAxis)
      piece.origin[0] = index;
    boxes.push_back(std::move(piece));
    for (int32_t member : groups[index])
      held[member] = index;
  }
}

void HostLayout::split(const std::vector<Cut> &cuts) {
  for (const Cut &cut : std::views::reverse(cuts))
    whole[cut.dim] = cut.size;

  // Each cut narrows every replica's box. A later cut of the same dimension
  // divides the padded piece, so what it holds must be clipped to the box.
  std::vector<Piece> all(held.size(), {Shape(whole.size()), whole});
  for (const Cut &cut : cuts) {
    for (const std::vector<int32_t> &group : cut.over) {
      int64_t count = std::ssize(group);
      int64_t length = cut.size / count + (cut.size % count != 0);
      for (int64_t rank = 0; rank < count; ++rank) {
        Piece &piece = all[group[rank]];
        int64_t skipped = std::min(rank * length, piece.extent[cut.dim]);
        piece.origin[cut.dim] += skipped;
        piece.extent[cut.dim] =
            std::min(length, piece.extent[cut.dim] - skipped);
      }
    }
  }

  std::map<std::pair<Shape, Shape>, int32_t> known;
  for (int64_t replica = 0; replica < std::ssize(all); ++replica) {
    Piece &piece = all[replica];
    auto [entry, isNew] = known.try_emplace({piece.origin, piece.extent},
                                            static_cast<int32_t>(boxes.size()));
    held[replica] = entry->second;
    piece.owner = replica;
    if (isNew)
      boxes.push_back(std::move(piece));
  }
}

} // namespace shoal::runtime
