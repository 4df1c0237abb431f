#include "Runtime/Session/ArgumentCheck.h"

#include "Runtime/Array/Digest.h"
#include "Runtime/Array/SplitMix.h"
#include "Runtime/Array/StorageMap.h"

#include "shoal/Runtime/Error.h"

namespace shoal::runtime {

uint64_t ArgumentCheck::announce(const Job &job) const {
  uint64_t digest = 0;
  for (const NewArgument &entry : job.newArguments) {
    if (entry.argument < 0 || entry.argument >= std::ssize(arguments))
      fail("expected the entry of one of ", arguments.size(),
           " arguments, but found number ", entry.argument);
    if (shared.includes(entry.argument))
      digest += draw(0, entry.argument);
  }
  return digest;
}

/// For a sharded argument, every process must call this.
uint64_t ArgumentCheck::readDigest(const Job &job, int64_t argument) const {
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

void ArgumentCheck::compare(const Job &job, uint64_t agreed) const {
  if (agreed == 0)
    return;
  std::vector<const NewArgument *> arrived(arguments.size());
  for (const NewArgument &entry : job.newArguments)
    arrived[entry.argument] = &entry;
  std::vector<SharedInputs::Digest> digests;
  for (int64_t i = 0; i < std::ssize(arguments); ++i) {
    // What is a result here may have been replaced in another process.
    if (!shared.includes(i) || (!arrived[i] && agreed != Vote::mixed))
      continue;
    std::optional<uint64_t> digest =
        arrived[i] ? arrived[i]->digest : std::nullopt;
    if (arguments[i].shardedOver.empty() ? !digest : agreed == Vote::mixed)
      digest = digest.value_or(readDigest(job, i));
    if (digest)
      digests.push_back({i, *digest});
  }
  shared.compare(digests);
}

} // namespace shoal::runtime
