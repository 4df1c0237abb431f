/// \file
/// Keeps MPI away from memory that may be freed while it has messages for it.

#ifndef SHOAL_RUNTIME_BACKENDS_MPI_BOUNCEBUFFERS_H
#define SHOAL_RUNTIME_BACKENDS_MPI_BOUNCEBUFFERS_H

#include <algorithm>
#include <deque>
#include <span>
#include <vector>

namespace shoal::runtime {

/// Whether `address` lies in `memory`.
inline bool liesIn(const std::byte *address,
                   std::span<const std::byte> memory) {
  return std::less_equal()(memory.data(), address) &&
         std::less()(address, memory.data() + memory.size());
}

using BounceBuffer = std::vector<std::byte>;

/// MPI cannot take back a send, nor a receive that has begun. So a message
/// from or to the caller's memory goes by way of a copy, which can outlive a
/// failed run.
class BounceBuffers {
public:
  /// Returns room for a message at `address`, or null if it needs none.
  BounceBuffer *take(const std::byte *address, size_t bytes) {
    if (!areNeeded || liesIn(address, pool))
      return nullptr;
    if (idle.empty())
      idle.push_back(&all.emplace_back());
    BounceBuffer *taken = idle.back();
    idle.pop_back();
    taken->resize(std::max(taken->size(), bytes));
    return taken;
  }
  void giveBack(BounceBuffer *bounce) { idle.push_back(bounce); }

  bool areNeeded = true;
  /// It outlives a failed run too.
  std::span<const std::byte> pool;

private:
  std::deque<BounceBuffer> all;
  std::vector<BounceBuffer *> idle;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_BACKENDS_MPI_BOUNCEBUFFERS_H
