#include "Runner/Result.h"

#include "Formats/Literal.h"
#include "Runner/Naming.h"
#include "shoal/Runtime/Error.h"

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

void Result::sendTo(const OutputFile &output, int64_t start) {
  if (output.isDiscarded()) {
    // Replicas that should agree must still be compared.
    if (rows.size() < trails.size())
      keep();
    return;
  }
  file = &output;
  offset = start;
  if (tensor.stream || !tensor.cuts.empty())
    map(Descriptor::open(file->draftPath(), O_RDWR,
                         concat("cannot write '", file->path(), "'")));
}

void Result::keep() {
  if (!tensor.stream)
    return;
  Descriptor scratch = Descriptor::scratch();
  scratch.reserve(allBytes);
  map(scratch);
}

void Result::failDisagreement(const std::string &who) const {
  fail(describe("result", tensor),
       ": expected the same bits from replicas that ",
       tensor.cuts.empty() ? "share it" : "hold the same piece", ", but ", who);
}

void Result::write(const Storage &storage, int64_t replica, int64_t step) {
  const std::byte *local = storage.find(tensor, replica);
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
  {
    std::lock_guard lock(progress[piece].mutex);
    if (progress[piece].steps == step) {
      write(storage, replica, step);
      ++progress[piece].steps;
      return;
    }
  }
  const std::byte *local = storage.find(tensor, replica);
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

void Result::takeLast(const Storage &storage) {
  for (int64_t replica = 0; replica < std::ssize(trails); ++replica) {
    int64_t piece = layout.pieceOf(replica);
    int64_t owner = layout.pieces()[piece].owner;
    const std::byte *local = storage.find(tensor, replica);
    if (replica != owner) {
      rows[piece].forEach([&](const Row &row) {
        if (!equalElements(storage.find(tensor, owner) + row.local,
                           row.localStride, local + row.local, row.localStride,
                           row.count, tensor.type->bytes))
          failDisagreement(
              concat("replicas ", owner, " and ", replica, " differ"));
      });
    } else if (mapping) {
      write(storage, replica, 0);
      mapping->release();
    } else if (file) {
      file->write({reinterpret_cast<const char *>(local),
                   static_cast<size_t>(layout.localBytes())},
                  offset + piece * layout.localBytes());
    }
  }
}

void Result::print(std::ostream &out, const Storage &storage) const {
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
    for (const HostLayout::Piece &piece : layout.pieces()) {
      bool inside = true;
      for (size_t i = 0; i < index.size() && inside; ++i)
        inside = index[i] >= piece.origin[i] &&
                 index[i] - piece.origin[i] < piece.extent[i];
      if (inside)
        return storage.find(tensor, piece.owner) +
               (offsetOf(index) - offsetOf(piece.origin));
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
