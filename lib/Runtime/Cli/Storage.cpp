#include "Runtime/Cli/Storage.h"

#include "Runtime/Processes/Processes.h"

namespace shoal::runtime {

Storage::Storage(const Manifest &manifest, const SessionOptions &options)
    : processes(options.processes), signature(manifest.signature),
      devices(
          toDevices(placeReplicas(manifest.backend, manifest.replicas, options),
                    processes)),
      job(devices, signature.bufferBytes.size()),
      own(firstReplica(processes),
          firstReplica(processes) + std::ssize(job.addresses)) {
  for (int64_t bytes : signature.bufferBytes)
    job.add(std::make_shared<Memory>(Memory::allocate(bytes, devices)));
  toGpus = viewStreams(signature.arguments);
  toHost = viewStreams(signature.results);
}

/// Returns the transfers that keep the views current.
std::vector<std::vector<Transfer>>
Storage::viewStreams(std::span<const Tensor> all) {
  bool onGpus = devices[own.front()] >= 0;
  std::vector<std::vector<Transfer>> transfers(onGpus ? own.size() : 0);
  for (const Tensor &tensor : all) {
    if (!tensor.stream)
      continue;
    views[&tensor].resize(devices.size());
    for (int64_t replica : own) {
      Buffer &buffer = (*job.memories[tensor.buffer])[replica];
      std::byte *data = buffer.data() + tensor.offset;
      Buffer &view = views[&tensor][replica];
      view = onGpus ? Buffer::pinned(tensor.bytes(), buffer.place())
                    : Buffer::adopt(data, tensor.bytes(), {}, nullptr);
      if (onGpus && view.size() > 0)
        transfers[replica - own.front()].push_back(
            {data, view.data(), view.size()});
    }
  }
  return transfers;
}

Array Storage::operator[](const Tensor &tensor) const {
  return {std::make_shared<PieceMap>(PieceMap::of(tensor, std::ssize(devices))),
          job.memories[tensor.buffer]};
}

Storage::Replicas Storage::gatherStreams(int64_t replica) {
  if (!processes)
    return Replicas(replica, replica + 1);
  Replicas arrived(0, replica == 0 ? processes->size : 0);
  for (const Tensor &tensor : signature.results) {
    if (!tensor.stream)
      continue;
    if (replica != 0)
      processes->send(0, std::span(find(tensor, replica), tensor.bytes()));
    for (int64_t other = 1; other < std::ssize(arrived); ++other) {
      Buffer &view = views[&tensor][other];
      if (!view.data())
        view = Buffer(tensor.bytes());
      processes->receive(other, std::span(view.data(), view.size()));
    }
  }
  return arrived;
}

} // namespace shoal::runtime
