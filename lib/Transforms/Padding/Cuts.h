/// \file
/// Where the pieces of a split argument or result lie in the whole tensor.

#ifndef SHOAL_TRANSFORMS_PADDING_CUTS_H
#define SHOAL_TRANSFORMS_PADDING_CUTS_H

#include "shoal/Dialect/Shoal/Shoal.h"

#include <map>

namespace mlir::shoal::padding {

/// What all the cuts of one dimension do to it.
struct Pieces {
  bool isEven() const { return size == piece * parts; }

  int64_t size, piece, parts = 1;
  /// For each replica, where its piece starts and how much of it is real.
  std::vector<int64_t> starts, lengths;
};

/// The dimensions that `cuts`, which may be null, divides into several pieces.
inline std::map<int64_t, Pieces> getPieces(ArrayAttr cuts, int64_t replicas) {
  std::map<int64_t, Pieces> dims;
  for (Attribute attribute : cuts ? cuts.getValue() : ArrayRef<Attribute>()) {
    auto cut = cast<CutAttr>(attribute);
    int64_t parts = cut.getGroup().getLargestSize(replicas),
            size = cut.getSize();
    if (parts == 1 || size == 0)
      continue;
    Pieces whole{size, size, 1, std::vector<int64_t>(replicas),
                 std::vector(replicas, size)};
    Pieces &own =
        dims.try_emplace(cut.getDim(), std::move(whole)).first->second;
    own.parts *= parts;
    own.piece = llvm::divideCeilSigned(size, parts);
    for (const auto &members : cut.getGroup().getGroups(replicas))
      for (int64_t start = 0; int32_t member : members) {
        own.starts[member] += start;
        own.lengths[member] =
            std::clamp<int64_t>(own.lengths[member] - start, 0, own.piece);
        start += own.piece;
      }
  }
  return dims;
}

} // namespace mlir::shoal::padding

#endif // SHOAL_TRANSFORMS_PADDING_CUTS_H
