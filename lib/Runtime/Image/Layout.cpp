#include "shoal/Runtime/Image/Layout.h"

#include "Runtime/Image/Shape.h"

#include <algorithm>

namespace shoal::runtime {

int64_t Layout::bytes() const {
  return byteCount(shape, type->bytes).value_or(0);
}

std::vector<int32_t> Layout::shardGroupOf(int64_t replica) const {
  for (const std::vector<int32_t> &group : shardedOver)
    if (std::ranges::count(group, replica) > 0)
      return group;
  return {static_cast<int32_t>(replica)};
}

Layout::Part Layout::partOfRank(int64_t rank) const {
  if (!isSharded())
    return {0, bytes(), offset};
  int64_t shard = rank * shardBytes;
  int64_t begin = std::max(offset, shard);
  int64_t end = std::min(offset + bytes(), shard + shardBytes);
  return begin < end ? Part{begin - offset, end - begin, begin - shard}
                     : Part{};
}

Layout Layout::unpacked() const { return {type, shape, shared, cuts, 0, {}}; }

} // namespace shoal::runtime
