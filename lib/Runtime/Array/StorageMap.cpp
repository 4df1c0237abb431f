#include "Runtime/Array/StorageMap.h"

#include "Runtime/Image/Shape.h"

#include <algorithm>

namespace shoal::runtime {

static int64_t bytesOf(const Tensor &tensor) {
  return byteCount(tensor.shape, tensor.type->bytes).value_or(0);
}

StorageMap::StorageMap(const Tensor &tensor)
    : bytes(bytesOf(tensor)), offset(tensor.offset),
      shardBytes(tensor.shardBytes), groups(tensor.shardedOver) {
  if (groups.empty())
    return;
  groupOf.resize(groups.size() * groups.front().size());
  rankOf.resize(groupOf.size());
  for (int32_t group = 0; group < std::ssize(groups); ++group)
    for (int32_t rank = 0; rank < std::ssize(groups[group]); ++rank) {
      groupOf[groups[group][rank]] = group;
      rankOf[groups[group][rank]] = rank;
    }
}

StorageMap::Part StorageMap::partOf(int64_t replica) const {
  if (groups.empty())
    return {0, bytes, offset};
  int64_t shard = rankOf[replica] * shardBytes;
  int64_t begin = std::max(offset, shard);
  int64_t end = std::min(offset + bytes, shard + shardBytes);
  return begin < end ? Part{begin - offset, end - begin, begin - shard}
                     : Part{};
}

void StorageMap::planCopies(const StorageMap &to, int64_t replica,
                            const Copy &copy) const {
  Part wanted = to.partOf(replica);
  auto takeFrom = [&](int64_t source) {
    Part held = partOf(source);
    int64_t begin = std::max(held.begin, wanted.begin);
    int64_t end =
        std::min(held.begin + held.bytes, wanted.begin + wanted.bytes);
    if (begin < end)
      copy(source, held.offset + begin - held.begin,
           wanted.offset + begin - wanted.begin, end - begin);
  };
  if (groups.empty())
    takeFrom(replica);
  else
    std::ranges::for_each(groups[groupOf[replica]], takeFrom);
}

std::vector<bool> findChunks(const Signature &signature) {
  std::vector<bool> chunks(signature.bufferBytes.size()), taken = chunks;
  for (const Tensor &argument : signature.arguments) {
    chunks[argument.buffer] = taken[argument.buffer];
    taken[argument.buffer] = true;
  }
  for (const auto *tensors : {&signature.arguments, &signature.results})
    for (const Tensor &tensor : *tensors)
      if (!tensor.shardedOver.empty() ||
          bytesOf(tensor) != signature.bufferBytes[tensor.buffer])
        chunks[tensor.buffer] = true;
  return chunks;
}

} // namespace shoal::runtime
