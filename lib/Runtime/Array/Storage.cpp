#include "Runtime/Array/Storage.h"

#include "Runtime/Image/Shape.h"
#include "Runtime/Processes/Processes.h"

namespace shoal::runtime {

static int64_t bytesOf(const Tensor &tensor) {
  return byteCount(tensor.shape, tensor.type->bytes).value_or(0);
}

Storage::Storage(const Manifest &manifest, const SessionOptions &options)
    : signature(manifest.signature), processes(options.processes),
      allReplicas(manifest.replicas),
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

void Storage::fill(const Tensor &tensor, const Write &write) {
  StorageMap map(tensor);
  for (int64_t replica : own) {
    StorageMap::Part part = map.partOf(replica);
    Buffer &buffer = holder(tensor, replica);
    if (buffer.place().isHost()) {
      write(replica, buffer.data() + part.offset);
      continue;
    }
    Buffer staged(part.bytes);
    write(replica, staged.data());
    buffer.upload(part.offset, staged.data(), part.bytes);
  }
}

void Storage::fillFromFirst(const Tensor &tensor, const Write &write) {
  StorageMap map(tensor);
  if (firstReplica(processes) != 0)
    return fill(tensor, [&](int64_t replica, std::byte *part) {
      processes->receive(0, std::span(part, map.partOf(replica).bytes));
    });
  fill(tensor, write);
  for (int64_t other = std::ssize(own); other < allReplicas; ++other) {
    Buffer staged(map.partOf(other).bytes);
    write(other, staged.data());
    processes->send(other, std::span(staged.data(), staged.size()));
  }
}

Buffer Storage::fetch(const Tensor &tensor, StorageMap::Part part,
                      int64_t replica) {
  if (replica > own.back()) {
    Buffer copy(part.bytes);
    processes->receive(replica, std::span(copy.data(), part.bytes));
    return copy;
  }
  const Buffer &buffer = holder(tensor, replica);
  if (buffer.place().isHost())
    return Buffer::adopt(buffer.data() + part.offset, part.bytes, {}, nullptr);
  Buffer copy(part.bytes);
  buffer.download(part.offset, copy.data(), part.bytes);
  return copy;
}

void Storage::gather(const Tensor &tensor, From from,
                     const std::function<void(int64_t, Buffer)> &take) {
  HostLayout layout(tensor, allReplicas);
  Replicas shown = own.front() == 0 ? Replicas(0, allReplicas) : own;
  std::vector<int64_t> order;
  std::ranges::copy(shown, std::back_inserter(order));
  std::ranges::sort(order, {}, [&](int64_t replica) {
    return std::pair(layout.pieceOf(replica), replica);
  });
  for (int64_t replica : order) {
    const HostLayout::Piece &piece = layout.pieces()[layout.pieceOf(replica)];
    if (piece.part.bytes == 0 ||
        (from == From::Owners && replica != piece.owner))
      continue;
    Buffer part = fetch(tensor, piece.part, replica);
    if (own.front() == 0)
      take(replica, std::move(part));
    else
      processes->send(0, std::span(part.data(), part.size()));
  }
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
