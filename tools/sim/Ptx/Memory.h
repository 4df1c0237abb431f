// The memory that a running kernel sees, with a check on every access.

#ifndef SHOAL_TOOLS_SIM_PTX_MEMORY_H
#define SHOAL_TOOLS_SIM_PTX_MEMORY_H

#include "Ptx/Module.h"

#include <map>

namespace shoal::sim::ptx {

/// A set of addresses, a bit for each.
class ByteSet {
public:
  /// `size` is a power of two up to 64, and divides `address`.
  void insert(uint64_t address, unsigned size) {
    word(address) |= bits(address, size);
  }
  bool intersects(uint64_t address, unsigned size) {
    return word(address) & bits(address, size);
  }
  Ranges ranges() const;

private:
  static constexpr uint64_t pageBytes = 1 << 14;
  using Page = std::array<uint64_t, pageBytes / 64>;

  static uint64_t bits(uint64_t address, unsigned size) {
    return ~uint64_t{0} >> (64 - size) << address % 64;
  }
  uint64_t &word(uint64_t address) {
    uint64_t number = address / pageBytes;
    auto &[cachedNumber, page] = cache[number % cache.size()];
    if (!page || cachedNumber != number) {
      cachedNumber = number;
      page = &pages[number];
    }
    return (*page)[address % pageBytes / 64];
  }

  std::map<uint64_t, Page> pages;
  std::array<std::pair<uint64_t, Page *>, 64> cache{};
};

/// Where a space begins among generic addresses. No allocation lies there.
constexpr uint64_t windowOf(Space space) {
  return space > Space::Global ? static_cast<uint64_t>(space) << 60 : 0;
}

class Memory {
public:
  Memory(const Kernel &kernel, const Launch &launch,
         const FindRegion &findRegion);

  /// The `size` bytes at `address` in the instruction's space, for a thread of
  /// the current block. Throws an `Error` if it may not use them.
  std::byte *access(const Instruction &in, uint64_t address, unsigned size,
                    unsigned thread, bool isWrite) {
    // Global memory that was just used comes first, for speed.
    if (in.space > Space::Global || address & (size - 1) ||
        !recent.range.contains({address, address + size}))
      if (std::byte *data = locate(in.space, address, size, thread, isWrite))
        return data;
    if (in.nonCoherent && writes.intersects(address, size))
      rejectStaleLoad();
    (isWrite ? writes : reads).insert(address, size);
    return recent.data + (address - recent.range.begin);
  }

  /// Forgets what shared and local memory hold.
  void beginBlock();
  /// Orders the accesses to shared memory so far before all later ones.
  void synchronizeBlock() { blockSyncedAt = ++time; }
  void synchronizeWarp(unsigned thread) {
    warpSyncedAt[thread / warpSize] = ++time;
  }

  Footprint footprint() const { return {reads.ranges(), writes.ranges()}; }

private:
  struct Use {
    uint64_t time : 48 = 0, thread : 16 = 0;
  };
  /// The last write of a shared byte, and its last two readers.
  struct Uses {
    Use write, read, otherRead;
  };

  /// Gives null for global memory, and makes its allocation the recent one.
  std::byte *locate(Space space, uint64_t address, unsigned size,
                    unsigned thread, bool isWrite);
  void useShared(uint64_t address, unsigned thread, bool isWrite);
  [[noreturn]] static void rejectStaleLoad();

  const FindRegion &findRegion;
  Region recent;
  std::vector<Region> regions;
  ByteSet reads, writes;

  uint64_t localBytes;
  std::vector<std::byte> parameters, local, shared;
  std::vector<Uses> sharedUses;
  uint64_t time = 0, blockBeganAt = 0, blockSyncedAt = 0;
  std::array<uint64_t, 32> warpSyncedAt{};
};

} // namespace shoal::sim::ptx

#endif
