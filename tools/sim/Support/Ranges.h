#ifndef SHOAL_TOOLS_SIM_SUPPORT_RANGES_H
#define SHOAL_TOOLS_SIM_SUPPORT_RANGES_H

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

namespace shoal::sim {

/// What memory holds before it is written: a NaN in every float format.
constexpr int poison = 0xff;

/// The addresses from `begin` up to `end`.
struct Range {
  uint64_t begin = 0, end = 0;

  uint64_t size() const { return end - begin; }
  bool contains(Range other) const {
    return begin <= other.begin && other.begin <= other.end && other.end <= end;
  }
  bool overlaps(Range other) const {
    return std::max(begin, other.begin) < std::min(end, other.end);
  }
};

using Ranges = std::vector<Range>;

/// Sorts the ranges, and joins those that touch.
inline void normalize(Ranges &ranges) {
  std::ranges::sort(ranges, {}, &Range::begin);
  size_t kept = 0;
  for (Range range : ranges) {
    if (kept && range.begin <= ranges[kept - 1].end)
      ranges[kept - 1].end = std::max(ranges[kept - 1].end, range.end);
    else
      ranges[kept++] = range;
  }
  ranges.resize(kept);
}

/// The lowest address in both of two normalized sets.
inline std::optional<uint64_t> firstCommon(const Ranges &a, const Ranges &b) {
  for (auto x = a.begin(), y = b.begin(); x != a.end() && y != b.end();) {
    if (x->overlaps(*y))
      return std::max(x->begin, y->begin);
    ++(x->end < y->end ? x : y);
  }
  return std::nullopt;
}

/// The bytes that a piece of work touched.
struct Footprint {
  Ranges reads, writes;
};

} // namespace shoal::sim

#endif
