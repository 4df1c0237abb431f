#include "Runtime/Array/Rows.h"

#include "Support/Mapping.h"

#include <cstring>

namespace shoal::runtime {

std::vector<Rows> Rows::of(const HostLayout &layout, const Strides &hostStrides,
                           int64_t elementBytes) {
  Strides localStrides = rowMajor(layout.localShape(), elementBytes);
  std::vector<Rows> all;
  for (const HostLayout::Piece &piece : layout.pieces()) {
    Rows &rows = all.emplace_back();
    if (byteCount(piece.extent, 1) == 0 || piece.part.bytes == 0)
      continue;
    rows.part = piece.part;

    std::vector<Axis> axes;
    for (size_t i = 0; i < piece.extent.size(); ++i) {
      rows.start += piece.origin[i] * hostStrides[i];
      if (piece.extent[i] > 1)
        axes.push_back({piece.extent[i], hostStrides[i], localStrides[i]});
    }
    if (axes.empty())
      axes.push_back({1, elementBytes, elementBytes});
    std::ranges::sort(axes, std::greater(), &Axis::hostStride);

    for (Axis axis : axes) {
      // An axis that spans one step of the last, on both sides, absorbs it.
      if (!rows.axes.empty() &&
          rows.axes.back().hostStride == axis.count * axis.hostStride &&
          rows.axes.back().localStride == axis.count * axis.localStride) {
        axis.count *= rows.axes.back().count;
        rows.axes.pop_back();
      }
      rows.axes.push_back(axis);
    }
    rows.longest = std::max<int64_t>(1, Trail::stride / axes.back().hostStride);
  }
  return all;
}

void copyElements(std::byte *to, int64_t toStride, const std::byte *from,
                  int64_t fromStride, int64_t count, int64_t bytes) {
  if (toStride == bytes && fromStride == bytes) {
    std::memcpy(to, from, count * bytes);
    return;
  }
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(to + i * toStride, from + i * fromStride, bytes);
}

bool equalElements(const std::byte *a, int64_t aStride, const std::byte *b,
                   int64_t bStride, int64_t count, int64_t bytes) {
  if (aStride == bytes && bStride == bytes)
    return std::memcmp(a, b, count * bytes) == 0;
  for (int64_t i = 0; i < count; ++i)
    if (std::memcmp(a + i * aStride, b + i * bStride, bytes) != 0)
      return false;
  return true;
}

} // namespace shoal::runtime
