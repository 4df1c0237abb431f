#include "Layout.h"

#include "Runtime/Array/Digest.h"
#include "Runtime/Image/VerifyManifest.h"
#include "Spread.h"
#include "shoal/Runtime/Error.h"

#include <cstring>
#include <span>

namespace shoal::python {

using namespace runtime;

namespace {

/// Beyond this many copies to a GPU, it is quicker to arrange a piece on the
/// host and make one.
constexpr int64_t maxGpuCopies = 1024;

Tensor verified(const Tensor &tensor, int64_t replicas) {
  if (replicas < 1 || replicas > maxReplicas)
    fail("expected 1 to ", maxReplicas, " replicas, but got ", replicas);
  Manifest manifest;
  manifest.replicas = replicas;
  Tensor &alone = manifest.signature.arguments.emplace_back(tensor);
  alone.buffer = 0;
  alone.next.reset();
  manifest.signature.bufferBytes = {INT64_MAX};
  verify(manifest);
  return tensor;
}

/// Returns a part of a buffer on the host: in place, or else in `staged`.
std::byte *onHost(const Buffer &buffer, StorageMap::Part part, Buffer &staged) {
  if (buffer.place().isHost())
    return buffer.data() + part.offset;
  if (!staged.data()) {
    staged = Buffer(part.bytes);
    staged.copyFrom(0, buffer, part.offset, part.bytes);
  }
  return staged.data();
}

/// Calls `visit(offset, bytes)` for each run of a tensor of `shape` and `bytes`
/// that lies outside `extent`.
template <typename Visit>
void forEachPadding(std::span<const int64_t> shape,
                    std::span<const int64_t> extent, int64_t offset,
                    int64_t bytes, const Visit &visit) {
  if (bytes == 0 || std::ranges::equal(shape, extent))
    return;
  int64_t stride = bytes / shape[0], kept = extent[0] * stride;
  if (!std::ranges::equal(shape.subspan(1), extent.subspan(1)))
    for (int64_t at = 0; at < kept; at += stride)
      forEachPadding(shape.subspan(1), extent.subspan(1), offset + at, stride,
                     visit);
  if (kept < bytes)
    visit(offset + kept, bytes - kept);
}

} // namespace

Layout::Layout(const Tensor &tensor, int64_t replicas)
    : Layout(verified(tensor, replicas), replicas, nullptr) {}

Layout::Layout(const Tensor &tensor, int64_t replicas,
               std::shared_ptr<const Chunk> chunk)
    : HostLayout(tensor, replicas), replicas(replicas), chunk(std::move(chunk)),
      offset(tensor.offset), elementBytes(tensor.type->bytes),
      rows(Rows::of(*this, rowMajor(shape(), elementBytes), elementBytes)),
      padded(std::ranges::any_of(pieces(), [&](const Piece &piece) {
        return piece.extent != localShape();
      })) {
  if (!storage().isSharded())
    return;
  alone = std::make_shared<Tensor>(tensor);
  alone->shardedOver.clear();
  alone->offset = alone->shardBytes = 0;
}

uint64_t Layout::digest(const Buffer &whole, const Devices &devices) const {
  if (shape() == localShape())
    return digestBuffer(whole);
  Memory piece(localBytes(), devices);
  Layout(*alone, replicas, nullptr).scatter(whole, piece);
  return digestBuffer(piece[ownReplica(devices)]);
}

void Layout::check(const Memory &memory, const Buffer &whole) const {
  if (std::ssize(memory.devices()) != replicas ||
      memory.bytes() != (chunk ? chunk->bytes : localBytes()) ||
      whole.size() != bytes())
    fail("expected ", bytes(), " bytes as ", replicas, " pieces of ",
         localBytes(), ", but got ", whole.size(), " as ",
         memory.devices().size(), " of ", memory.bytes());
}

bool Layout::copyDirectly(const Buffer &whole, Buffer &local,
                          int64_t replica) const {
  struct Run {
    int64_t host, local, bytes;
  };
  std::vector<Run> runs;
  auto add = [&](Run run) {
    if (!runs.empty() && runs.back().host + runs.back().bytes == run.host &&
        runs.back().local + runs.back().bytes == run.local)
      runs.back().bytes += run.bytes;
    else
      runs.push_back(run);
  };
  auto isFew = [&] { return std::ssize(runs) <= maxGpuCopies; };
  rows[pieceOf(replica)].forEach([&](const Row &row) {
    bool dense =
        row.hostStride == elementBytes && row.localStride == elementBytes;
    int64_t length = dense ? row.count : 1;
    for (int64_t i = 0; i < row.count && isFew(); i += length)
      add({row.host + i * row.hostStride, row.local + i * row.localStride,
           length * elementBytes});
  });
  if (!isFew() || (runs.size() > 1 && whole.place() != local.place() &&
                   (whole.place().isHost() || local.place().isHost())))
    return false;
  for (const Run &run : runs)
    local.copyFrom(storage().partOf(replica).offset + run.local, whole,
                   run.host, run.bytes);
  return true;
}

void Layout::scatter(const Buffer &whole, Memory &memory) const {
  check(memory, whole);
  Buffer stagedWhole, stagedPiece;
  for (int64_t replica = 0; replica < replicas; ++replica) {
    if (!memory.isHere(replica))
      continue;
    Buffer &local = memory[replica];
    StorageMap::Part part = storage().partOf(replica);
    bool isHost = local.place().isHost();
    if (!(isHost && whole.place().isHost()) &&
        copyDirectly(whole, local, replica))
      continue;
    if (!isHost && stagedPiece.size() < part.bytes)
      stagedPiece = Buffer(part.bytes);
    const std::byte *from = onHost(whole, {.bytes = whole.size()}, stagedWhole);
    std::byte *to = isHost ? local.data() + part.offset : stagedPiece.data();
    rows[pieceOf(replica)].forEach([&](const Row &row) {
      copyElements(to + row.local, row.localStride, from + row.host,
                   row.hostStride, row.count, elementBytes);
    });
    if (!isHost)
      local.copyFrom(part.offset, stagedPiece, 0, part.bytes);
  }
  clearPadding(memory);
}

void Layout::gatherSpread(Memory &memory, Buffer &whole) const {
  auto place = [&](int64_t replica, const std::byte *local) {
    rows[pieceOf(replica)].forEach([&](const Row &row) {
      copyElements(whole.data() + row.host, row.hostStride, local + row.local,
                   row.localStride, row.count, elementBytes);
    });
  };
  int64_t own = ownReplica(memory.devices());
  StorageMap::Part part = storage().partOf(own);
  Buffer staged;
  const std::byte *local = onHost(memory[own], part, staged);
  if (pieces().size() == 1)
    return place(own, local);

  std::string claim =
      concat("gathers ", bytes(), " bytes from ", pieces().size(), " pieces");
  together(claim, [&](Processes &processes) {
    std::span all(whole.data(), whole.size());
    if (own != 0) {
      if (pieces()[pieceOf(own)].owner == own)
        processes.send(0, {local, size_t(part.bytes)});
      return processes.receive(0, all);
    }
    std::vector<std::byte> arrived;
    for (const Piece &piece : pieces()) {
      if (piece.owner != 0) {
        arrived.resize(piece.part.bytes);
        processes.receive(piece.owner, arrived);
      }
      place(piece.owner, piece.owner == 0 ? local : arrived.data());
    }
    for (int64_t other = 1; other < replicas; ++other)
      processes.send(other, all);
  });
}

void Layout::gather(Memory &memory, Buffer &whole) const {
  check(memory, whole);
  if (isSpread(memory.devices()))
    return gatherSpread(memory, whole);
  for (int64_t replica = 0; replica < replicas; ++replica) {
    Buffer staged;
    const std::byte *local =
        onHost(memory[replica], storage().partOf(replica), staged);
    int64_t owner = pieces()[pieceOf(replica)].owner;
    rows[pieceOf(replica)].forEach([&](const Row &row) {
      std::byte *host = whole.data() + row.host;
      if (replica == owner)
        copyElements(host, row.hostStride, local + row.local, row.localStride,
                     row.count, elementBytes);
      else if (!equalElements(host, row.hostStride, local + row.local,
                              row.localStride, row.count, elementBytes))
        fail("expected the same bits from replicas that share a value, but "
             "replicas ",
             owner, " and ", replica, " differ");
    });
  }
}

void Layout::clearPadding(Memory &memory) const {
  if (!padded)
    return;
  for (int64_t replica = 0; replica < replicas; ++replica) {
    if (!memory.isHere(replica))
      continue;
    const Piece &piece = pieces()[pieceOf(replica)];
    StorageMap::Part part = piece.part;
    auto forEachRun = [&](const auto &visit) {
      forEachPadding(localShape(), piece.extent, -part.begin, localBytes(),
                     [&](int64_t at, int64_t bytes) {
                       int64_t begin = std::max<int64_t>(at, 0);
                       int64_t end = std::min(at + bytes, part.bytes);
                       if (begin < end)
                         visit(begin, end - begin);
                     });
    };
    Buffer &local = memory[replica];
    if (!local.place().isHost()) {
      int64_t runs = 0, longest = 0;
      forEachRun([&](int64_t, int64_t bytes) {
        ++runs;
        longest = std::max(longest, bytes);
      });
      if (runs <= maxGpuCopies) {
        std::vector<std::byte> zeros(longest);
        forEachRun([&](int64_t at, int64_t bytes) {
          local.upload(part.offset + at, zeros.data(), bytes);
        });
        continue;
      }
    }
    Buffer staged;
    std::byte *data = onHost(local, part, staged);
    forEachRun(
        [&](int64_t at, int64_t bytes) { std::memset(data + at, 0, bytes); });
    if (staged.data())
      local.copyFrom(part.offset, staged, 0, part.bytes);
  }
}

} // namespace shoal::python
