#include "Runtime/Array/Digest.h"

#include <gmock/gmock.h>
#include <random>
#include <set>

namespace shoal::runtime {
namespace {

std::vector<std::byte> makeBytes() {
  std::vector<std::byte> bytes(9001);
  // NOLINTNEXTLINE(bugprone-random-generator-seed): it must be repeatable.
  std::ranges::generate(bytes, [draw = std::minstd_rand()]() mutable {
    return static_cast<std::byte>(draw());
  });
  return bytes;
}

TEST(Digest, PartsAddUpToTheWhole) {
  std::vector<std::byte> bytes = makeBytes();
  for (size_t length : {1, 2, 3, 7, 4095, 4096, 4099}) {
    uint64_t sum = 0;
    for (size_t at = 0; at < bytes.size(); at += length)
      sum += digestBytes(
          std::span(bytes).subspan(at, std::min(length, bytes.size() - at)),
          at);
    EXPECT_EQ(sum, digestBytes(bytes)) << length;
  }
}

TEST(Digest, EveryPrefixOfFlippedSignsHasItsOwn) {
  std::vector<std::byte> bytes = makeBytes();
  std::set<uint64_t> seen = {digestBytes(bytes)};
  for (size_t at = 7; at < bytes.size(); at += 8) {
    bytes[at] ^= std::byte{0x80};
    EXPECT_TRUE(seen.insert(digestBytes(bytes)).second) << at;
  }
}

} // namespace
} // namespace shoal::runtime
