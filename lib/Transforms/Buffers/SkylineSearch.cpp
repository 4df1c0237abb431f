/// \file
/// An attempt builds the pool from the bottom up. It takes the lowest stretch
/// of the skyline, and puts there the most urgent buffer whose life lies within
/// it; if there is none, the stretch rises to its lower neighbour, and that
/// space is lost. The attempt fails as soon as the buffers that are left cannot
/// fit below the goal at some time. Those buffers then become more urgent, as
/// in squeaky-wheel optimization (Joslin and Clements, 1999).

#include "Packing.h"

#include <algorithm>
#include <numeric>
#include <random>

namespace mlir::shoal {
namespace {

/// In buffers and times looked at: about a third of a second.
constexpr int64_t maxWork = 200'000'000;
constexpr int maxAttempts = 10'000;
/// The search ends within this share of the lower bound.
constexpr int64_t closeEnough = 50;

/// Keeps only the times at which a buffer dies after one was born. Any two
/// buffers that are live at once are so at one of those.
std::vector<Lifetime> compressTimes(std::span<const Lifetime> buffers) {
  std::vector<std::pair<int64_t, bool>> events;
  for (const Lifetime &buffer : buffers) {
    events.emplace_back(buffer.first, false);
    events.emplace_back(buffer.last, true);
  }
  std::ranges::sort(events);
  std::vector<int64_t> times;
  for (size_t index = 1; index < events.size(); ++index)
    if (events[index].second && !events[index - 1].second)
      times.push_back(events[index].first);
  std::vector<Lifetime> compressed;
  compressed.reserve(buffers.size());
  for (auto [first, last, bytes] : buffers)
    compressed.push_back(
        {std::ranges::lower_bound(times, first) - times.begin(),
         std::ranges::upper_bound(times, last) - times.begin() - 1, bytes});
  return compressed;
}

class Search {
public:
  // NOLINTNEXTLINE(bugprone-random-generator-seed): it must be repeatable.
  explicit Search(std::span<const Lifetime> lives)
      : buffers(compressTimes(lives)), offsets(lives.size()) {
    loads.resize(std::ranges::max(buffers, {}, &Lifetime::last).last + 1);
    for (auto [first, last, bytes] : buffers) {
      urgencies.push_back(static_cast<double>(last - first + 1));
      for (int64_t time = first; time <= last; ++time)
        loads[time] += bytes;
    }
  }

  bool hasWorkLeft() const { return work < maxWork; }
  const std::vector<int64_t> &getOffsets() const { return offsets; }

  /// Returns whether it placed every buffer below `goal`.
  bool attempt(int64_t goal) {
    std::vector<size_t> left = byUrgency();
    std::vector<int64_t> heights(loads.size()), unplaced = loads;
    while (!left.empty() && hasWorkLeft()) {
      auto begin = std::ranges::min_element(heights);
      int64_t floor = *begin;
      auto end = std::find_if(begin, heights.end(),
                              [&](int64_t height) { return height != floor; });
      int64_t first = begin - heights.begin(), past = end - heights.begin();
      auto fitting = std::ranges::find_if(left, [&](size_t index) {
        return buffers[index].first >= first && buffers[index].last < past;
      });
      work += std::ssize(heights) + (fitting - left.begin());

      if (fitting != left.end()) {
        const Lifetime &buffer = buffers[*fitting];
        offsets[*fitting] = floor;
        left.erase(fitting);
        for (int64_t time = buffer.first; time <= buffer.last; ++time) {
          heights[time] += buffer.bytes;
          unplaced[time] -= buffer.bytes;
        }
        continue;
      }
      int64_t raised = std::min(first ? begin[-1] : INT64_MAX,
                                end != heights.end() ? *end : INT64_MAX);
      auto fullest =
          std::max_element(unplaced.begin() + first, unplaced.begin() + past);
      if (raised + *fullest > goal) {
        blame(left, fullest - unplaced.begin());
        return false;
      }
      std::fill(begin, end, raised);
    }
    return left.empty();
  }

private:
  /// From 0 up to 1. The standard's distributions differ between libraries.
  double draw() { return static_cast<double>(random() >> 11) * 0x1p-53; }

  std::vector<size_t> byUrgency() {
    // Scaling keeps the urgencies far from overflow, and from zero.
    double scale = 1 / std::ranges::max(urgencies);
    std::vector<double> keys;
    for (double &urgency : urgencies) {
      urgency = std::max(urgency * scale, 1e-200);
      keys.push_back(urgency * (draw() + 5));
    }
    std::vector<size_t> order(buffers.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](size_t index) {
      return std::pair(-keys[index], index);
    });
    return order;
  }

  void blame(std::span<const size_t> left, int64_t time) {
    for (size_t index : left)
      if (buffers[index].first <= time && time <= buffers[index].last)
        urgencies[index] *= 4 * (draw() + 0.25);
  }

  std::vector<Lifetime> buffers;
  /// The bytes that are live at each time.
  std::vector<int64_t> loads;
  std::vector<double> urgencies;
  std::vector<int64_t> offsets;
  std::mt19937_64 random;
  int64_t work = 0;
};

} // namespace

void searchForSmaller(std::span<const Lifetime> buffers, Packing &packing) {
  auto getExcess = [&] { return packing.bytes - packing.lowerBound; };
  auto isDone = [&] { return getExcess() <= packing.lowerBound / closeEnough; };
  if (isDone())
    return;
  Search search(buffers);
  for (int attempts = 0;
       attempts < maxAttempts && search.hasWorkLeft() && !isDone();
       ++attempts) {
    if (!search.attempt(packing.bytes - 1 - getExcess() / 10))
      continue;
    packing.offsets = search.getOffsets();
    packing.bytes = 0;
    for (size_t index = 0; index < buffers.size(); ++index)
      packing.bytes = std::max(packing.bytes,
                               packing.offsets[index] + buffers[index].bytes);
  }
}

} // namespace mlir::shoal
