#include "Rig.h"

#include <sys/mman.h>

namespace shoal::runtime {
namespace {

TEST(Buffer, IsZeroedAndAligned) {
  for (int64_t bytes : {0, 1, 4097, (2 << 20) + 1}) {
    Buffer buffer(bytes);
    EXPECT_EQ(buffer.size(), bytes);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.data()) % bufferAlignment, 0u);
    EXPECT_EQ(std::count(buffer.data(), buffer.data() + bytes, std::byte{0}),
              bytes);
  }
}

TEST(Buffer, UntouchedPagesAreNotResident) {
  Buffer buffer(64 << 20);
  buffer.data()[0] = std::byte{1};
  std::vector<unsigned char> resident(buffer.size() / 4096);
  ASSERT_EQ(mincore(buffer.data(), buffer.size(), resident.data()), 0);
  EXPECT_LE(std::ranges::count(resident, 1) * 4096, 2 << 20);
}

TEST(Buffer, MovingKeepsTheMemory) {
  Buffer kept(8);
  {
    Buffer moved(16);
    moved.data()[15] = std::byte{7};
    kept = std::move(moved);
  }
  EXPECT_EQ(kept.data()[kept.size() - 1], std::byte{7});
}

TEST(Buffer, CopiesARange) {
  Buffer first(8), second(8);
  first.upload(2, "abcd", 4);
  second.copyFrom(1, first, 3, 2);
  char text[4];
  second.download(0, text, 4);
  EXPECT_EQ(std::string_view(text, 4), std::string_view("\0bc\0", 4));
}

TEST(Buffer, RefusesARangeOutsideIt) {
  EXPECT_EQ(messageOf([] { Buffer(8).upload(5, "abcd", 4); }),
            "expected a range within a buffer of 8 bytes, but found 4 bytes "
            "at offset 5");
}

TEST(Buffer, IsCountedUnlessAdopted) {
  int64_t before = allocatedBytes();
  auto foreign = std::make_shared<int64_t>();
  {
    Buffer own(100), adopted = Buffer::adopt(foreign.get(), 8, {}, foreign);
    EXPECT_EQ(allocatedBytes(), before + 100);
    EXPECT_EQ(foreign.use_count(), 2);
  }
  EXPECT_EQ(allocatedBytes(), before);
  EXPECT_EQ(foreign.use_count(), 1);
}

TEST(Buffer, RefusesImpossibleSizes) {
  EXPECT_THROW(Buffer(-1), Error);
  EXPECT_THAT(messageOf([] { Buffer buffer(INT64_MAX); }),
              testing::StartsWith("cannot allocate 9223372036854775807 bytes"));
}

} // namespace
} // namespace shoal::runtime
