/// \file
/// Random numbers that depend only on their position.

#ifndef SHOAL_RUNTIME_ARRAY_SPLITMIX_H
#define SHOAL_RUNTIME_ARRAY_SPLITMIX_H

#include <cstdint>

namespace shoal::runtime {

/// Returns value number `index` of the SplitMix64 sequence that `key` starts.
constexpr uint64_t draw(uint64_t key, uint64_t index) {
  uint64_t bits = key + (index + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_ARRAY_SPLITMIX_H
