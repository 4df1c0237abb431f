/// \file
/// The memory of a run's arguments and results, and the way to its streams from
/// the host.

#ifndef SHOAL_RUNTIME_CLI_STORAGE_H
#define SHOAL_RUNTIME_CLI_STORAGE_H

#include "Runtime/Array/Array.h"
#include "shoal/Runtime/Device/Job.h"

#include <map>
#include <ranges>

namespace shoal::runtime {

class Storage {
public:
  using Replicas = std::ranges::iota_view<int64_t, int64_t>;

  /// Streams are known by their addresses in `manifest`.
  Storage(const Manifest &manifest, const SessionOptions &options);

  /// This process's.
  Replicas replicas() const { return own; }
  /// In the form that a `Job` takes. The transfers move the streams.
  std::span<const std::vector<void *>> buffers() const { return job.addresses; }
  std::span<const std::vector<Transfer>> uploads() const { return toGpus; }
  std::span<const std::vector<Transfer>> downloads() const { return toHost; }

  Array operator[](const Tensor &tensor) const;

  /// The host's view of a stream: a copy, for a replica on a GPU or in another
  /// process.
  std::byte *find(const Tensor &stream, int64_t replica) const {
    return views.at(&stream)[replica].data();
  }
  /// Brings the result streams to process 0 after a step of `replica`, and
  /// returns the replicas whose values have thereby come here.
  Replicas gatherStreams(int64_t replica);

  Processes *const processes;

private:
  std::vector<std::vector<Transfer>> viewStreams(std::span<const Tensor> all);

  const Signature &signature;
  Devices devices;
  JobBuffers job;
  Replicas own;
  std::vector<std::vector<Transfer>> toGpus, toHost;
  std::map<const Tensor *, std::vector<Buffer>> views;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_CLI_STORAGE_H
