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

std::optional<uint64_t> Arrivals::readDigest(const Job &job,
                                             int64_t argument) const {
  const Tensor &tensor = arguments[argument];
  if (!tensor.shardedOver.empty())
    return std::nullopt;
  int64_t bytes = StorageMap(tensor).tensorBytes();
  auto *data =
      static_cast<std::byte *>(job.buffers[0][tensor.buffer]) + tensor.offset;
  return digestBuffer(Buffer::adopt(data, bytes, place, nullptr));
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
    if (std::optional<uint64_t> digest = arrived[i] && arrived[i]->digest
                                             ? arrived[i]->digest
                                             : readDigest(job, i))
      digests.push_back({i, *digest});
  }
  shared.compare(digests);
}

} // namespace shoal::runtime
