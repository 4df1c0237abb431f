/// \file
/// A multilinear hash: the sum of an array's 32-bit words, each times a key
/// for its place in its block and one for that block. Keys are odd, so a change
/// in one word always shows.

#include "Runtime/Array/Digest.h"
#include "Runtime/Array/Memory.h"
#include "Runtime/Array/SplitMix.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace shoal::runtime {

static constexpr size_t wordBytes = sizeof(uint32_t), blockWords = 1024,
                        blockBytes = blockWords * wordBytes;

static constexpr auto keys = [] {
  std::array<uint32_t, blockWords> all{};
  for (size_t i = 0; i < all.size(); ++i)
    all[i] = draw(1, i) | 1;
  return all;
}();

/// `bytes` start at byte `at` of a block, and end within it.
static uint64_t digestInBlock(std::span<const std::byte> bytes, size_t at) {
  uint64_t sum = 0;
  size_t done = 0;
  auto addByte = [&] {
    size_t place = at + done;
    sum += std::to_integer<uint64_t>(bytes[done++]) * keys[place / wordBytes]
           << place % wordBytes * 8;
  };
  while (done < bytes.size() && (at + done) % wordBytes != 0)
    addByte();
  size_t words = (bytes.size() - done) / wordBytes;
  const uint32_t *key = keys.data() + (at + done) / wordBytes;
  for (size_t i = 0; i < words; ++i) {
    uint32_t word = 0;
    std::memcpy(&word, bytes.data() + done + i * wordBytes, wordBytes);
    sum += static_cast<uint64_t>(word) * key[i];
  }
  for (done += words * wordBytes; done < bytes.size();)
    addByte();
  return sum;
}

uint64_t digestBytes(std::span<const std::byte> bytes, uint64_t offset) {
  uint64_t sum = 0;
  while (!bytes.empty()) {
    size_t at = offset % blockBytes;
    size_t count = std::min(bytes.size(), blockBytes - at);
    sum += digestInBlock(bytes.first(count), at) *
           (draw(2, offset / blockBytes) | 1);
    bytes = bytes.subspan(count);
    offset += count;
  }
  return sum;
}

uint64_t digestBuffer(const Buffer &buffer, uint64_t offset) {
  Buffer host = onHost(buffer, 0, buffer.size());
  return digestBytes(std::span(host.data(), host.size()), offset);
}

} // namespace shoal::runtime
