/// \file
/// Pairs the elements of a host array with those of a replica's tensor.

#ifndef SHOAL_RUNTIME_ARRAY_ROWS_H
#define SHOAL_RUNTIME_ARRAY_ROWS_H

#include "Runtime/Array/HostLayout.h"

#include <algorithm>

namespace shoal::runtime {

/// `count` elements, evenly spaced on both sides. All else is in bytes, and
/// `local` counts from the start of the part that the replica stores.
struct Row {
  int64_t host, local;
  int64_t count, hostStride, localStride;
};

/// The elements of one piece, as rows that are as long as they can be but for
/// a limit. They come in the order of the host array's memory, so that one pass
/// over a file needs few of its pages at a time.
class Rows {
public:
  /// Returns the rows of each of `layout`'s pieces.
  static std::vector<Rows> of(const HostLayout &layout,
                              const Strides &hostStrides, int64_t elementBytes);

  template <typename Visit>
  void forEach(const Visit &visit) const {
    if (!axes.empty())
      walk(0, start, -part.begin, visit);
  }

private:
  struct Axis {
    int64_t count, hostStride, localStride;
  };

  template <typename Visit>
  void walk(size_t depth, int64_t host, int64_t local,
            const Visit &visit) const {
    const auto &[count, hostStride, localStride] = axes[depth];
    bool inner = depth + 1 == axes.size();
    // Of an outer axis, this may take in entries that have nothing to visit.
    auto entriesBefore = [&](int64_t end) {
      return end <= local ? 0 : (end - local - 1) / localStride + 1;
    };
    int64_t last = std::min(count, entriesBefore(part.bytes));
    for (int64_t i = inner ? entriesBefore(0) : 0; i < last;
         i += inner ? longest : 1) {
      if (inner)
        visit(Row{host + i * hostStride, local + i * localStride,
                  std::min(longest, last - i), hostStride, localStride});
      else
        walk(depth + 1, host + i * hostStride, local + i * localStride, visit);
    }
  }

  /// From the outermost to the one that rows run along; none if it is empty.
  std::vector<Axis> axes;
  int64_t start = 0, longest = 1;
  StorageMap::Part part;
};

/// Copies `count` elements of `bytes` each.
void copyElements(std::byte *to, int64_t toStride, const std::byte *from,
                  int64_t fromStride, int64_t count, int64_t bytes);

/// Whether `count` elements of `bytes` each have the same bits on both sides.
bool equalElements(const std::byte *a, int64_t aStride, const std::byte *b,
                   int64_t bStride, int64_t count, int64_t bytes);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_ARRAY_ROWS_H
