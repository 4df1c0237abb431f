#include "Runtime/Cli/Result.h"

#include "Runtime/Formats/Literal.h"
#include "Runtime/Image/Naming.h"
#include "shoal/Runtime/Error.h"

#include <cstring>
#include <fcntl.h>
#include <numeric>

namespace shoal::runtime {

Result::Result(const Tensor &tensor, int64_t replicas, int64_t steps)
    : tensor(tensor), layout(tensor, replicas), allSteps(layout.shape()),
      rows(Rows::of(layout, rowMajor(layout.shape(), tensor.type->bytes),
                    tensor.type->bytes)),
      trails(replicas), progress(tensor.stream ? rows.size() : 0) {
  if (tensor.stream)
    allSteps.insert(allSteps.begin(), steps);
  std::optional<int64_t> bytes = byteCount(allSteps, tensor.type->bytes);
  if (!bytes)
    fail(describe("result", tensor),
         ": expected less than 2^63 bytes in all steps, but it is ",
         spellType(allSteps, tensor.type->name));
  allBytes = *bytes;
}

void Result::map(const Descriptor &descriptor) {
  mapping = std::make_unique<Mapping>(descriptor, Mapping::Access::Write);
  std::ranges::fill(trails, Trail(mapping.get()));
}

void Result::mapFile() {
  map(Descriptor::open(file->tempPath(), O_RDWR,
                       concat("cannot write '", file->path(), "'")));
}

void Result::sendTo(const OutputFile &output, int64_t start) {
  isDropped = output.isDiscarded();
  if (isDropped) {
    // Replicas that should agree must still be compared.
    if (tensor.stream && rows.size() < trails.size())
      keep();
    return;
  }
  file = &output;
  offset = start;
  if (tensor.stream)
    mapFile();
}

void Result::keep() {
  if (!tensor.stream)
    return kept.resize(rows.size());
  Descriptor scratch = Descriptor::scratch();
  scratch.reserve(allBytes);
  map(scratch);
}

void Result::failDisagreement(const std::string &who) const {
  fail(describe("result", tensor),
       ": expected the same bits from replicas that ",
       tensor.cuts.empty() ? "share it" : "hold the same piece", ", but ", who);
}

void Result::write(const std::byte *local, int64_t replica, int64_t step) {
  rows[layout.pieceOf(replica)].forEach([&](const Row &row) {
    std::byte *to = mapping->data() + offset + step * layout.bytes() + row.host;
    trails[replica].reach(to);
    copyElements(to, row.hostStride, local + row.local, row.localStride,
                 row.count, tensor.type->bytes);
  });
}

void Result::takeStep(const Storage &storage, int64_t replica, int64_t step) {
  if (!mapping)
    return;
  // The first holder of a piece to get here writes it. The others compare.
  int64_t piece = layout.pieceOf(replica);
  const std::byte *local = storage.find(tensor, replica);
  {
    std::lock_guard lock(progress[piece].mutex);
    if (progress[piece].steps == step) {
      write(local, replica, step);
      ++progress[piece].steps;
      return;
    }
  }
  rows[piece].forEach([&](const Row &row) {
    const std::byte *written =
        mapping->data() + offset + step * layout.bytes() + row.host;
    trails[replica].reach(written);
    if (!equalElements(written, row.hostStride, local + row.local,
                       row.localStride, row.count, tensor.type->bytes))
      failDisagreement(
          concat("replica ", replica, " differs from another in step ", step));
  });
}

void Result::writeLast(const Buffer &part, int64_t replica) {
  if (mapping) {
    write(part.data(), replica, 0);
    return mapping->release();
  }
  const HostLayout::Piece &piece = layout.pieces()[layout.pieceOf(replica)];
  int64_t entry = piece.origin.empty() ? 0 : piece.origin.front();
  file->write({reinterpret_cast<const char *>(part.data()),
               static_cast<size_t>(part.size())},
              offset + entry * layout.localBytes() + piece.part.begin);
}

void Result::takeLast(Storage &storage, Storage::From from) {
  if (file && !tensor.cuts.empty())
    mapFile();
  Buffer latest;
  storage.gather(tensor, from, [&](int64_t replica, Buffer part) {
    int64_t piece = layout.pieceOf(replica);
    int64_t owner = layout.pieces()[piece].owner;
    Buffer &first = kept.empty() ? latest : kept[piece];
    if (replica == owner) {
      first = std::move(part);
      if (file)
        writeLast(first, replica);
      return;
    }
    rows[piece].forEach([&](const Row &row) {
      if (!equalElements(first.data() + row.local, row.localStride,
                         part.data() + row.local, row.localStride, row.count,
                         tensor.type->bytes))
        failDisagreement(
            concat("replicas ", owner, " and ", replica, " differ"));
    });
  });
  mapping.reset();
}

void Result::saveSteps(int64_t steps, const OutputFile &to,
                       int64_t start) const {
  to.copy(*mapping, mapping->text().substr(offset, steps * layout.bytes()),
          start);
}

void Result::restoreSteps(int64_t steps, const HostArray &from) {
  constexpr int64_t blockBytes = Mapping::blockBytes;
  for (int64_t at = 0, end = steps * layout.bytes(); at < end;
       at += blockBytes) {
    std::memcpy(mapping->data() + offset + at, from.data() + at,
                std::min(blockBytes, end - at));
    mapping->release(offset + at, offset + at + blockBytes);
    from.file->release(from.offset + at, from.offset + at + blockBytes);
  }
}

void Result::startAt(int64_t step) {
  for (Progress &piece : progress)
    piece.steps = step;
}

void Result::print(std::ostream &out) const {
  const ElementType &type = *tensor.type;
  Strides strides =
      rowMajor(tensor.stream ? allSteps : layout.localShape(), type.bytes);
  auto offsetOf = [&](const Shape &index) {
    return std::inner_product(index.begin(), index.end(), strides.begin(),
                              int64_t(0));
  };
  auto find = [&](const Shape &index) -> const std::byte * {
    if (tensor.stream)
      return mapping->data() + offsetOf(index);
    for (size_t number = 0; number < kept.size(); ++number) {
      const HostLayout::Piece &piece = layout.pieces()[number];
      bool inside = true;
      for (size_t i = 0; i < index.size() && inside; ++i)
        inside = index[i] >= piece.origin[i] &&
                 index[i] - piece.origin[i] < piece.extent[i];
      int64_t at = offsetOf(index) - offsetOf(piece.origin) - piece.part.begin;
      if (inside && at >= 0 && at < piece.part.bytes)
        return kept[number].data() + at;
    }
    // Two cuts over the same groups leave parts that no replica holds.
    static constexpr std::byte zero[16] = {};
    return zero;
  };

  out << tensor.name << ": " << spellType(allSteps, type.name) << " ="
      << (allSteps.size() > 1 && allBytes > 0 ? '\n' : ' ');
  printLiteral(out, allSteps, type, find);
  out << '\n';
}

} // namespace shoal::runtime
