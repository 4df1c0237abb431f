/// \file
/// Where each collective puts its data. `FoldTest.cpp` covers the arithmetic.

#include "Rig.h"

namespace shoal::runtime {
namespace {

using Values = std::vector<int64_t>;
constexpr int64_t untouched = -7;

/// Differs for every replica and position.
int64_t valueAt(int64_t replica, int64_t index) {
  return (replica + 1) * 1000003 + index * (replica + 2);
}

struct Case {
  ShoalCall call;
  int64_t offset = 0;
  /// The rows of a buffer that has a `ShoalBlocks` layout.
  int64_t rows = 0;
  bool inPlace = false;

  bool sendsBlocks() const {
    return call.op == ShoalReduceScatter || call.op == ShoalAllToAll;
  }
  bool receivesBlocks() const {
    return call.op == ShoalAllGather || call.op == ShoalAllToAll;
  }
  int64_t size(bool hasBlocks, ShoalBlocks blocks, int64_t k) const {
    return blocks.run ? rows * blocks.width : call.count * (hasBlocks ? k : 1);
  }
  /// The index of element `i` of a block, or -1 if it does not exist.
  int64_t index(ShoalBlocks blocks, int64_t block, int64_t i) const {
    if (blocks.run == 0)
      return block * call.count + i;
    int64_t column = block * blocks.run + (offset + i) % blocks.run;
    int64_t row = (offset + i) / blocks.run;
    return column < blocks.width ? row * blocks.width + column : -1;
  }
};

/// Overwrites `recv` as the call should, one element at a time.
void applyReference(const Case &test, const std::vector<int32_t> &group,
                    int64_t rank, int64_t root, std::span<int64_t> recv) {
  const ShoalCall &call = test.call;
  auto sent = [&](int64_t from, int64_t block, int64_t i) {
    int64_t index = test.index(call.sendBlocks, block, i);
    return index < 0 ? 0 : valueAt(group[from], index);
  };
  for (int64_t i = 0; i < call.count; ++i) {
    int64_t sum = 0;
    for (int64_t from = 0; from < std::ssize(group); ++from) {
      int64_t value = sent(from, test.sendsBlocks() ? rank : 0, i);
      sum += value;
      int64_t index = test.index(call.recvBlocks, from, i);
      if (test.receivesBlocks() && index >= 0)
        recv[index] = value;
    }
    if (call.op == ShoalBroadcast)
      recv[i] = sent(root, 0, i);
    else if (!test.receivesBlocks() && (call.op != ShoalReduce || rank == root))
      recv[i] = sum;
  }
}

/// Makes the call, and checks all the memory in and around its buffers.
void checkCall(const Step &step, const Groups &groups, const Case &test) {
  auto group = *std::ranges::find_if(groups, [&](const auto &members) {
    return std::ranges::count(members, step.id) > 0;
  });
  int64_t k = std::ssize(group);
  int64_t rank = std::ranges::find(group, step.id) - group.begin();
  int64_t root = k / 2;
  int64_t sendSize = test.size(test.sendsBlocks(), test.call.sendBlocks, k);
  int64_t recvSize = test.size(test.receivesBlocks(), test.call.recvBlocks, k);

  int64_t sendAt = 1, recvAt = sendSize + 2;
  if (test.inPlace) {
    sendAt = 1 + (test.receivesBlocks() ? rank * test.call.count : 0);
    recvAt = 1 + (test.sendsBlocks() ? rank * test.call.count : 0);
  }
  Values memory(sendSize + recvSize + 3, untouched);
  for (int64_t i = 0; i < sendSize; ++i)
    memory[sendAt + i] = valueAt(step.id, i);
  Values expected = memory;
  applyReference(test, group, rank, root, std::span(expected).subspan(recvAt));

  EXPECT_TRUE(step.call(test.call, &memory[sendAt], &memory[recvAt], root,
                        test.offset));
  EXPECT_EQ(memory, expected)
      << "op " << test.call.op << ", count " << test.call.count << ", offset "
      << test.offset << ", rank " << rank << " of " << k;
}

void checkCalls(const Groups &groups, const std::vector<Case> &tests) {
  int64_t replicas = 0;
  for (const std::vector<int32_t> &group : groups)
    replicas += std::ssize(group);
  Manifest manifest = Rig::manifestOf(replicas);
  manifest.communicators = {groups};
  Rig(manifest).run([&](const Step &step) {
    for (const Case &test : tests)
      checkCall(step, groups, test);
  });
}

std::vector<Case> everyOp(std::span<const int64_t> counts,
                          bool inPlace = false) {
  std::vector<Case> tests;
  for (ShoalOp op : {ShoalAllReduce, ShoalReduce, ShoalBroadcast,
                     ShoalReduceScatter, ShoalAllGather, ShoalAllToAll})
    for (int64_t count : counts)
      if (!inPlace || op != ShoalAllToAll)
        tests.push_back({callOf(op, count), 0, 0, inPlace});
  return tests;
}

constexpr std::array<int64_t, 6> counts = {0, 1, 7, 16, 33, 1000};

TEST(Collective, WorksInGroupsOfAnySize) {
  for (int64_t k : {1, 2, 3, 5, 8})
    checkCalls(oneGroup(k), everyOp(counts));
}

TEST(Collective, WorksInPlace) {
  for (int64_t k : {1, 2, 3, 5})
    checkCalls(oneGroup(k), everyOp(counts, true));
}

TEST(Collective, RaggedGroupsHaveTheirOwnSizesAndRanks) {
  checkCalls({{5, 0, 3}, {1}, {6, 2}, {4, 9, 8, 7}}, everyOp(counts));
}

TEST(Collective, WorksOn64Replicas) {
  checkCalls(oneGroup(64), everyOp(Values{1, 37}));
}

TEST(Collective, CopiesLargeBuffers) {
  // In several pieces, and past the caches.
  for (int64_t count : {(1 << 17) + 3, (6 << 17) + 3})
    Rig(2).run([&](const Step &step) {
      Buffer send(8 * count), recv(16 * count);
      auto *sent = reinterpret_cast<int64_t *>(send.data());
      auto *received = reinterpret_cast<int64_t *>(recv.data());
      std::iota(sent, sent + count, step.id * count);
      step.call(callOf(ShoalAllGather, count), sent, received);
      int64_t right = 0;
      while (right < 2 * count && received[right] == right)
        ++right;
      EXPECT_EQ(right, 2 * count);
    });
}

TEST(Collective, FollowsBlockLayouts) {
  constexpr int64_t k = 3, rows = 4;
  std::vector<Case> tests;
  // Exact, padded, with a block wholly missing, and with long runs.
  for (ShoalBlocks blocks :
       {ShoalBlocks{1, 3}, {2, 5}, {2, 3}, {1, 1}, {5, 13}, {50, 149}}) {
    int64_t size = rows * blocks.run;
    for (int64_t offset : {int64_t{0}, int64_t{1}, blocks.run + 1})
      for (int64_t count : {int64_t{0}, int64_t{1}, size - offset}) {
        auto add = [&](ShoalOp op, ShoalBlocks send, ShoalBlocks recv) {
          tests.push_back({callOf(op, count), offset, rows});
          tests.back().call.sendBlocks = send;
          tests.back().call.recvBlocks = recv;
        };
        add(ShoalReduceScatter, blocks, {});
        add(ShoalAllGather, {}, blocks);
        add(ShoalAllToAll, blocks, {});
        add(ShoalAllToAll, {}, blocks);
        add(ShoalAllToAll, blocks, {blocks.run + 1, k * blocks.run + 2});
      }
  }
  checkCalls(oneGroup(k), tests);
}

TEST(Collective, MissingElementsReduceToZeroForAnyKind) {
  Rig(2).run([](const Step &step) {
    ShoalCall call = callOf(ShoalReduceScatter, 2);
    call.kind = ShoalMin;
    call.sendBlocks = {2, 3};
    Values send = {5, 6, 7 + step.id}, recv(2, untouched);
    step.call(call, send.data(), recv.data());
    EXPECT_EQ(recv, step.id == 0 ? Values({5, 6}) : Values({7, 0}));
  });
}

TEST(Collective, OffsetsPast32BitsReachTheRightElements) {
  constexpr int64_t run = (int64_t{1} << 31) + 8;
  Rig(2).run([&](const Step &step) {
    ShoalCall call = callOf(ShoalAllGather);
    call.scalar = ShoalI8;
    call.recvBlocks = {run, 2 * run};
    Buffer whole(2 * run);
    auto mine = static_cast<std::byte>(step.id + 1);
    step.call(call, &mine, whole.data(), 0, run - 1);
    EXPECT_EQ(whole.data()[run - 1], std::byte{1});
    EXPECT_EQ(whole.data()[2 * run - 1], std::byte{2});
  });
}

TEST(Collective, BuffersThatAMemberDoesNotHaveMayBeNull) {
  Rig(3).run([](const Step &step) {
    int64_t value = step.id + 1, sum = 0, copy = 0;
    bool isRoot = step.id == 1;
    step.call(callOf(ShoalReduce), &value, isRoot ? &sum : nullptr, 1);
    step.call(callOf(ShoalBroadcast), isRoot ? &sum : nullptr, &copy, 1);
    step.call(callOf(ShoalAllGather, 0), nullptr, nullptr);
    EXPECT_EQ(copy, 6);
  });
}

} // namespace
} // namespace shoal::runtime
