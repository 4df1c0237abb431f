/// \file
/// Greedy placement: each buffer in turn takes the lowest offset that is free
/// for all its life. A few orders are tried, until one meets the lower bound.
/// If none comes close, a search goes on from the best.

#include "Packing.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace mlir::shoal {

static int64_t getLowerBound(std::span<const Lifetime> buffers) {
  std::vector<std::pair<int64_t, int64_t>> changes;
  for (const Lifetime &buffer : buffers) {
    changes.emplace_back(buffer.first, buffer.bytes);
    changes.emplace_back(buffer.last + 1, -buffer.bytes);
  }
  std::ranges::sort(changes);
  int64_t live = 0, most = 0;
  for (auto [time, bytes] : changes)
    most = std::max(most, live += bytes);
  return most;
}

static Packing placeInOrder(std::span<const Lifetime> buffers,
                            std::span<const size_t> order) {
  struct Placed {
    int64_t offset;
    Lifetime life;
  };
  std::vector<Placed> byOffset;
  Packing packing{std::vector<int64_t>(buffers.size())};
  for (size_t index : order) {
    const Lifetime &life = buffers[index];
    int64_t offset = 0;
    for (const Placed &other : byOffset) {
      if (other.offset >= offset + life.bytes)
        break;
      if (other.life.first <= life.last && life.first <= other.life.last)
        offset = std::max(offset, other.offset + other.life.bytes);
    }
    byOffset.insert(
        std::ranges::upper_bound(byOffset, offset, {}, &Placed::offset),
        {offset, life});
    packing.offsets[index] = offset;
    packing.bytes = std::max(packing.bytes, offset + life.bytes);
  }
  return packing;
}

Packing pack(std::span<const Lifetime> buffers) {
  using Key = std::pair<int64_t, int64_t>;
  constexpr std::array<Key (*)(const Lifetime &), 3> keys = {
      [](const Lifetime &b) { return Key(-b.bytes, b.first - b.last); },
      [](const Lifetime &b) { return Key(b.first - b.last, -b.bytes); },
      [](const Lifetime &b) { return Key(b.first, -b.bytes); }};

  int64_t lowerBound = getLowerBound(buffers);
  Packing best{{}, INT64_MAX};
  for (auto key : keys) {
    std::vector<size_t> order(buffers.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](size_t index) {
      return std::pair(key(buffers[index]), index);
    });
    if (Packing next = placeInOrder(buffers, order); next.bytes < best.bytes)
      best = std::move(next);
    if (best.bytes == lowerBound)
      break;
  }
  best.lowerBound = lowerBound;
  searchForSmaller(buffers, best);
  return best;
}

} // namespace mlir::shoal
