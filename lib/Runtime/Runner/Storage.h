/// \file
/// The memory that holds the arguments and results of this process's replicas,
/// and the way to it from the host.

#ifndef SHOAL_RUNTIME_RUNNER_STORAGE_H
#define SHOAL_RUNTIME_RUNNER_STORAGE_H

#include "shoal/Runtime/Session.h"

#include <map>
#include <ranges>

namespace shoal::runtime {

/// The host works on a CPU replica's tensors where they are. For a replica on a
/// GPU or in another process, it works on a copy.
class Storage {
public:
  using Replicas = std::ranges::iota_view<int64_t, int64_t>;

  /// Tensors are known by their addresses in `manifest`.
  Storage(const Manifest &manifest, const SessionOptions &options);

  /// This process's.
  Replicas replicas() const { return own; }
  /// In the form that a `Job` takes. The transfers move the streams.
  std::span<const std::vector<void *>> buffers() const { return addresses; }
  std::span<const std::vector<Transfer>> uploads() const { return toDevices; }
  std::span<const std::vector<Transfer>> downloads() const { return toHost; }

  /// The host's view of a stream, or of a tensor that has been gathered.
  std::byte *find(const Tensor &tensor, int64_t replica) const;

  /// Has `write` give each of this process's replicas its value.
  void
  fill(const Tensor &tensor,
       const std::function<void(int64_t replica, std::byte *local)> &write);
  /// Brings every replica's value to the host of process 0. All must call this.
  void gather(const Tensor &tensor);
  /// Frees the copies that `gather` made.
  void forget(const Tensor &tensor) { copies.erase(&tensor); }
  /// Does the same for the result streams after a step of `replica`, and
  /// returns the replicas whose values have thereby come here.
  Replicas gatherStreams(int64_t replica);

private:
  /// Makes pinned copies of the streams, and returns how they are moved.
  std::vector<Transfer> stage(std::span<const Tensor> tensors, int64_t replica);
  void collect(const Tensor &tensor);
  Buffer &holder(const Tensor &tensor, int64_t replica) {
    return owned[replica - own.front()][tensor.buffer];
  }

  const Signature &signature;
  Processes *processes;
  Replicas own;
  std::vector<Place> places;
  std::vector<std::vector<Buffer>> owned;
  std::vector<std::vector<void *>> addresses;
  std::vector<std::vector<Transfer>> toDevices, toHost;
  std::map<const Tensor *, std::map<int64_t, Buffer>> copies;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_RUNNER_STORAGE_H
