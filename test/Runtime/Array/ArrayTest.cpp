/// \file
/// Compares `Array` with a plain loop over elements, on random layouts.

#include "Runtime/Array/BufferAssignment.h"
#include "Runtime/Array/CachingAllocator.h"

#include "Errors.h"

#include <cstring>
#include <gmock/gmock.h>
#include <numeric>
#include <random>
#include <ranges>

namespace shoal::runtime {
namespace {

using testing::HasSubstr;
using Values = std::vector<int32_t>;

constexpr int32_t garbage = -1;

Buffer view(Values &values) {
  return Buffer::adopt(values.data(), 4 * std::ssize(values), {}, nullptr);
}

int64_t count(const Shape &shape) { return byteCount(shape, 1).value_or(0); }

/// Returns the number of `replica`'s group, and its rank there.
std::pair<int64_t, int64_t> locate(const Groups &groups, int32_t replica) {
  for (int64_t group = 0;; ++group)
    if (auto found = std::ranges::find(groups[group], replica);
        found != groups[group].end())
      return {group, found - groups[group].begin()};
}

/// A layout on a mesh of three axes, whose replicas are shuffled.
class ArrayTest : public testing::TestWithParam<int> {
protected:
  ArrayTest() : mesh{1 + pick(3), 1 + pick(2), 1 + pick(3)} {
    ids.resize(count(mesh));
    std::iota(ids.begin(), ids.end(), 0);
    std::ranges::shuffle(ids, random);
    devices.assign(ids.size(), -1);

    layout.type = findElementType("i32");
    for (int64_t rank = pick(4); rank > 0; --rank)
      layout.shape.push_back(pick(7));
    whole = layout.shape;
    if (!whole.empty() && pick(3) > 0) {
      for (int64_t axis = pick(2); axis < 2; ++axis) {
        int64_t dim = pick(std::ssize(whole));
        int64_t &size = layout.shape[dim];
        layout.cuts.push_back({dim, size, along(axis)});
        size = (size + mesh[axis] - 1) / mesh[axis];
      }
    } else {
      if (pick(3) > 0)
        layout.shared = along(2);
      if (layout.shared.size() != 1)
        whole.insert(whole.begin(), layout.shared.empty()
                                        ? std::ssize(ids)
                                        : std::ssize(layout.shared));
    }
    values.resize(count(whole));
    std::iota(values.begin(), values.end(), 1);
  }

  int64_t pick(int64_t limit) { return static_cast<int64_t>(random() % limit); }

  Groups along(int64_t axis) const {
    int64_t stride = rowMajor(mesh, 1)[axis];
    Groups groups;
    for (int64_t first = 0; first < std::ssize(ids); ++first) {
      if (first / stride % mesh[axis] != 0)
        continue;
      groups.emplace_back();
      for (int64_t rank = 0; rank < mesh[axis]; ++rank)
        groups.back().push_back(ids[first + rank * stride]);
    }
    std::ranges::sort(groups, {}, std::ranges::min);
    return groups;
  }

  bool hasCopies() const {
    return mesh[2] > 1 && !(layout.shared.empty() && layout.cuts.empty());
  }

  /// What `replica` should see, with zeros as padding.
  Values expected(int32_t replica) const {
    Values seen(count(layout.shape));
    if (layout.cuts.empty()) {
      int64_t entry = layout.shared.empty()
                          ? replica
                          : locate(layout.shared, replica).first;
      std::copy_n(values.begin() + entry * std::ssize(seen), seen.size(),
                  seen.begin());
      return seen;
    }
    for (int64_t i = 0; i < std::ssize(seen); ++i) {
      Shape shape = layout.shape, index = rowMajor(shape, 1);
      for (size_t dim = 0; dim < shape.size(); ++dim)
        index[dim] = i / index[dim] % shape[dim];
      bool isPadding = false;
      for (const auto &cut : std::views::reverse(layout.cuts)) {
        index[cut.dim] += locate(cut.over, replica).second * shape[cut.dim];
        isPadding |= index[cut.dim] >= cut.size;
        shape[cut.dim] = cut.size;
      }
      if (!isPadding)
        seen[i] = values[std::inner_product(index.begin(), index.end(),
                                            rowMajor(whole, 1).begin(), 0L)];
    }
    return seen;
  }

  /// Returns an array of garbage, at some offset in a chunk that may be
  /// sharded.
  Array pack() {
    Layout packed = layout;
    packed.offset = 4 * pick(5);
    int64_t elements = packed.offset / 4 + count(layout.shape) + pick(3);
    if (hasCopies() && pick(3) > 0) {
      packed.shardedOver = along(2);
      elements = (elements + mesh[2] - 1) / mesh[2];
      packed.shardBytes = 4 * elements;
    }
    Array array{
        std::make_shared<PieceMap>(packed, std::ssize(ids)),
        std::make_shared<Memory>(Memory::allocate(4 * elements, devices))};
    for (const Buffer &buffer : array.memory->buffers)
      std::memset(buffer.data(), garbage, buffer.size());
    return array;
  }

  /// Checks each element of the memory, those around the tensor included.
  void expectHolds(const Array &array) const {
    const Layout &packed = array.map->layout;
    for (int32_t replica = 0; replica < std::ssize(ids); ++replica) {
      Values seen = expected(replica), stored(array.memory->bytes / 4);
      view(stored).copyFrom(0, (*array.memory)[replica], 0,
                            array.memory->bytes);
      int64_t first = -packed.offset / 4;
      if (packed.isSharded())
        first += locate(packed.shardedOver, replica).second * stored.size();
      for (int64_t at = first; int32_t value : stored) {
        EXPECT_EQ(value, at >= 0 && at < std::ssize(seen) ? seen[at] : garbage);
        ++at;
      }
    }
  }

  std::mt19937 random{static_cast<uint32_t>(GetParam())};
  Shape mesh, whole;
  Values ids, values;
  Devices devices;
  Layout layout;
};

TEST_P(ArrayTest, EveryCopyAgreesWithAPlainLoop) {
  Array array = pack();
  ASSERT_EQ(array.map->shape(), whole);
  array.scatter(view(values));
  expectHolds(array);

  Array other = pack();
  other.copyFrom(array, nullptr);
  expectHolds(other);

  for (int32_t replica = 0; replica < std::ssize(ids); ++replica) {
    Values seen(count(layout.shape), garbage);
    other.read(replica, view(seen), nullptr);
    EXPECT_EQ(seen, expected(replica));
  }

  Values gathered(values.size());
  other.gather(view(gathered), nullptr);
  EXPECT_EQ(gathered, values);
}

INSTANTIATE_TEST_SUITE_P(Seeds, ArrayTest, testing::Range(0, 400));

std::shared_ptr<PieceMap> sharedPair(int64_t offset = 0) {
  return std::make_shared<PieceMap>(
      Layout{findElementType("i32"), {2}, {{0, 1}}, {}, offset, {}}, 2);
}

TEST(ArrayErrorTest, RefusesToGatherCopiesThatDiffer) {
  Array array = Array::allocate(sharedPair(), {-1, -1});
  array.fill([](int64_t replica, int64_t, std::byte *part) {
    std::memset(part, 0, 8);
    part[7] = static_cast<std::byte>(replica);
  });
  Values gathered(2);
  EXPECT_THAT(messageOf([&] { array.gather(view(gathered), nullptr); }),
              HasSubstr("replicas that share it, but replicas 0 and 1 differ"));
}

TEST(ArrayErrorTest, RefusesAWholeArrayOfAnotherSize) {
  Array array = Array::allocate(sharedPair(), {-1, -1});
  Values three(3);
  EXPECT_THAT(messageOf([&] { array.scatter(view(three)); }),
              HasSubstr("expected an array of 8 bytes, but got 12"));
}

TEST(PackerTest, ASecondValueOfOneTensorStartsAnotherChunk) {
  std::shared_ptr<PieceMap> first = sharedPair(0), second = sharedPair(8);
  first->chunk = second->chunk = std::make_shared<Chunk>(Chunk{16});
  Packer packer;
  int64_t before = memoryUsed();
  Array a = packer.allocate(first, {-1, -1});
  Array again = packer.allocate(first, {-1, -1});
  Array b = packer.allocate(second, {-1, -1});
  EXPECT_EQ(a.memory, b.memory);
  EXPECT_NE(a.memory, again.memory);
  EXPECT_EQ(memoryUsed() - before, 2 * 2 * 16);
}

} // namespace
} // namespace shoal::runtime
