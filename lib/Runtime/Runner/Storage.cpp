#include "Runner/Storage.h"

#include "Data/Shape.h"
#include "Processes/Processes.h"

namespace shoal::runtime {

static int64_t bytesOf(const Tensor &tensor) {
  return byteCount(tensor.shape, tensor.type->bytes).value_or(0);
}

Storage::Storage(const Manifest &manifest, const SessionOptions &options)
    : signature(manifest.signature), processes(options.processes),
      places(placeReplicas(manifest.backend, manifest.replicas, options)) {
  int64_t first = firstReplica(processes);
  own = Replicas(first, first + std::ssize(places));
  for (int64_t replica : own) {
    Place place = places[replica - first];
    owned.emplace_back();
    addresses.emplace_back();
    for (int64_t bytes : signature.bufferBytes)
      addresses.back().push_back(
          owned.back().emplace_back(bytes, place).data());
    if (!place.isHost()) {
      toDevices.push_back(stage(signature.arguments, replica));
      toHost.push_back(stage(signature.results, replica));
    }
  }
}

std::vector<Transfer> Storage::stage(std::span<const Tensor> tensors,
                                     int64_t replica) {
  std::vector<Transfer> transfers;
  for (const Tensor &tensor : tensors) {
    if (!tensor.stream)
      continue;
    Buffer &device = holder(tensor, replica), &host = copies[&tensor][replica];
    host = Buffer::pinned(bytesOf(tensor), device.place());
    if (host.size() > 0)
      transfers.push_back(
          {device.data() + tensor.offset, host.data(), host.size()});
  }
  return transfers;
}

std::byte *Storage::find(const Tensor &tensor, int64_t replica) const {
  if (auto ofTensor = copies.find(&tensor); ofTensor != copies.end())
    if (auto copy = ofTensor->second.find(replica);
        copy != ofTensor->second.end())
      return copy->second.data();
  return owned[replica - own.front()][tensor.buffer].data() + tensor.offset;
}

void Storage::fill(const Tensor &tensor,
                   const std::function<void(int64_t, std::byte *)> &write) {
  Buffer staging = places.front().isHost() ? Buffer() : Buffer(bytesOf(tensor));
  for (int64_t replica : own) {
    write(replica, staging.data() ? staging.data() : find(tensor, replica));
    holder(tensor, replica)
        .upload(tensor.offset, staging.data(), staging.size());
  }
}

void Storage::gather(const Tensor &tensor) {
  if (!places.front().isHost())
    for (int64_t replica : own) {
      Buffer &copy = copies[&tensor][replica] = Buffer(bytesOf(tensor));
      holder(tensor, replica).download(tensor.offset, copy.data(), copy.size());
    }
  if (processes)
    collect(tensor);
}

Storage::Replicas Storage::gatherStreams(int64_t replica) {
  if (!processes)
    return Replicas(replica, replica + 1);
  for (const Tensor &tensor : signature.results)
    if (tensor.stream)
      collect(tensor);
  return Replicas(0, processes->rank == 0 ? processes->size : 0);
}

void Storage::collect(const Tensor &tensor) {
  size_t bytes = bytesOf(tensor);
  if (processes->rank != 0)
    return processes->send(0, {find(tensor, processes->rank), bytes});
  for (int64_t other = 1; other < processes->size; ++other) {
    Buffer &copy = copies[&tensor].try_emplace(other, bytes).first->second;
    processes->receive(other, {copy.data(), bytes});
  }
}

} // namespace shoal::runtime
