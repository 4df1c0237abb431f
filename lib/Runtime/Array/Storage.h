/// \file
/// The memory that holds the arguments and results of this process's replicas,
/// and the way to it from the host.

#ifndef SHOAL_RUNTIME_ARRAY_STORAGE_H
#define SHOAL_RUNTIME_ARRAY_STORAGE_H

#include "Runtime/Array/HostLayout.h"
#include "shoal/Runtime/Device/Job.h"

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

  /// The host's view of a stream.
  std::byte *find(const Tensor &tensor, int64_t replica) const;
  /// Brings the result streams to process 0 after a step of `replica`, and
  /// returns the replicas whose values have thereby come here.
  Replicas gatherStreams(int64_t replica);

  /// Is given zeros for the part of a tensor that `replica` stores.
  using Write = std::function<void(int64_t replica, std::byte *part)>;
  /// Has `write` give each of this process's replicas its first value.
  void fill(const Tensor &tensor, const Write &write);
  /// The same, with the `write` of process 0 for every replica. All must call
  /// this.
  void fillFromFirst(const Tensor &tensor, const Write &write);

  enum class From { All, Owners };
  /// Shows process 0 what the replicas store, one at a time: piece by piece,
  /// and each piece's owner first. All processes must call this.
  void gather(const Tensor &tensor, From from,
              const std::function<void(int64_t replica, Buffer part)> &take);

private:
  /// Makes pinned copies of the streams, and returns how they are moved.
  std::vector<Transfer> stage(std::span<const Tensor> tensors, int64_t replica);
  void collect(const Tensor &tensor);
  Buffer fetch(const Tensor &tensor, StorageMap::Part part, int64_t replica);
  Buffer &holder(const Tensor &tensor, int64_t replica) {
    return owned[replica - own.front()][tensor.buffer];
  }

  const Signature &signature;
  Processes *processes;
  int64_t allReplicas;
  Replicas own;
  std::vector<Place> places;
  std::vector<std::vector<Buffer>> owned;
  std::vector<std::vector<void *>> addresses;
  std::vector<std::vector<Transfer>> toDevices, toHost;
  std::map<const Tensor *, std::map<int64_t, Buffer>> copies;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_ARRAY_STORAGE_H
