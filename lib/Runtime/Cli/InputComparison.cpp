#include "Runtime/Cli/InputComparison.h"

#include "Runtime/Array/Digest.h"

namespace shoal::runtime {

/// Reading ahead stops at either.
static constexpr int64_t aheadBytes = 4 << 20, aheadSteps = 4096;

InputComparison::InputComparison(const Manifest &manifest, const Inputs &inputs,
                                 Processes &processes, int64_t first,
                                 int64_t end)
    : arguments(manifest.signature.arguments), inputs(inputs),
      shared(manifest, processes), replica(processes.rank), compared(first),
      end(end) {
  std::vector<SharedInputs::Digest> digests;
  int64_t stepBytes = 1;
  for (int64_t i = 0; i < std::ssize(arguments); ++i) {
    // A run that resumes has its state from process 0.
    if (!shared.includes(i) || (arguments[i].next && first > 0))
      continue;
    if (arguments[i].stream) {
      streams.push_back(i);
      stepBytes += StorageMap(arguments[i]).tensorBytes();
    } else {
      digests.push_back(digest(i, 0, 1));
    }
  }
  scratch = std::vector<std::byte>();
  shared.compare(digests);
  stride = std::clamp<int64_t>(aheadBytes / stepBytes, 1, aheadSteps);
}

/// A sharded tensor is read whole, as the other shards come from other files.
SharedInputs::Digest InputComparison::digest(int64_t position, int64_t from,
                                             int64_t to) {
  if (inputs.isRandom(position))
    return {position, UINT64_MAX};
  const Tensor &tensor = arguments[position];
  std::vector<int32_t> holders = {static_cast<int32_t>(replica)};
  for (const std::vector<int32_t> &group : tensor.shardedOver)
    if (std::ranges::count(group, replica) > 0)
      holders = group;
  StorageMap map(tensor);
  uint64_t sum = 0;
  for (int32_t holder : holders) {
    StorageMap::Part part = map.partOf(holder);
    scratch.assign(part.bytes, {});
    for (int64_t step = from; step < to; ++step) {
      inputs.sourceOf(position).load(holder, step, scratch.data());
      sum += digestBytes(scratch, step * map.tensorBytes() + part.begin);
    }
  }
  return {position, sum};
}

void InputComparison::reach(int64_t step) {
  if (step < compared || streams.empty())
    return;
  compared = step + std::min(stride, end - step);
  std::vector<SharedInputs::Digest> digests;
  digests.reserve(streams.size());
  for (int64_t position : streams)
    digests.push_back(digest(position, step, compared));
  shared.compare(digests);
}

} // namespace shoal::runtime
