#include "Session/Arrivals.h"

#include "Data/Digest.h"
#include "Data/SplitMix.h"
#include "Data/StorageMap.h"

#include "shoal/Runtime/Error.h"

namespace shoal::runtime {

uint64_t Arrivals::announce(const Job &job) const {
  uint64_t digest = 0;
  for (const Arrival &arrival : job.arrivals) {
    if (arrival.argument < 0 || arrival.argument >= std::ssize(arguments))
      fail("expected the arrival of one of ", arguments.size(),
           " arguments, but found number ", arrival.argument);
    if (shared.includes(arrival.argument))
      digest += draw(0, arrival.argument);
  }
  return digest;
}

/// For a sharded argument, every process must call this.
uint64_t Arrivals::readDigest(const Job &job, int64_t argument) const {
  const Tensor &tensor = arguments[argument];
  StorageMap::Part part = StorageMap(tensor).partOf(processes.rank);
  auto *data =
      static_cast<std::byte *>(job.buffers[0][tensor.buffer]) + part.offset;
  Buffer own = Buffer::adopt(data, part.bytes, place, nullptr);
  if (tensor.shardedOver.empty())
    return digestBuffer(own);

  std::vector<std::byte> shard(part.bytes);
  own.download(0, shard.data(), part.bytes);
  std::vector<uint64_t> parts =
      processes.allGather(digestBytes(shard, part.begin));
  uint64_t sum = 0;
  for (const std::vector<int32_t> &group : tensor.shardedOver)
    if (std::ranges::count(group, processes.rank) > 0)
      for (int32_t member : group)
        sum += parts[member];
  return sum;
}

void Arrivals::compare(const Job &job, uint64_t agreed) const {
  if (agreed == 0)
    return;
  std::vector<const Arrival *> arrived(arguments.size());
  for (const Arrival &arrival : job.arrivals)
    arrived[arrival.argument] = &arrival;
  std::vector<SharedInputs::Digest> digests;
  for (int64_t i = 0; i < std::ssize(arguments); ++i) {
    // What is a result here may have been replaced in another process.
    if (!shared.includes(i) || (!arrived[i] && agreed != Terms::mixed))
      continue;
    std::optional<uint64_t> digest =
        arrived[i] ? arrived[i]->digest : std::nullopt;
    if (arguments[i].shardedOver.empty() ? !digest : agreed == Terms::mixed)
      digest = digest.value_or(readDigest(job, i));
    if (digest)
      digests.push_back({i, *digest});
  }
  shared.compare(digests);
}

} // namespace shoal::runtime
