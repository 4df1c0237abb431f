// What NCCL's calls compute.

#include "Ranks.h"
#include "Scalars.h"

#include <cmath>
#include <cstring>
#include <set>

namespace shoal::sim::test {
namespace {

using Ints = std::vector<int>;

/// Rank r of 3 holds 100r, 100r + 1 and so on. Expects what `call` leaves in an
/// output of 6 elements.
void expectOutputs(const std::vector<Ints> &expected,
                   const std::function<int(Rank &, void *, void *)> &call) {
  expectClean([&] {
    onThreads(3, [&](Rank &self) {
      int base = 100 * self.rank;
      CUdeviceptr input = self.upload<int>(
          {base, base + 1, base + 2, base + 3, base + 4, base + 5});
      CUdeviceptr output = self.prepare(Ints(6));
      ok(call(self, pointer(input), pointer(output)));
      Ints padded = expected[self.rank % expected.size()];
      padded.resize(6);
      EXPECT_EQ(self.download<int>(output, 6), padded);
    });
  });
}

TEST(Collective, AllReduce) {
  expectOutputs({{300, 303, 306, 309}}, [](Rank &r, void *in, void *out) {
    return ncclAllReduce(in, out, 4, ncclInt32, ncclSum, r.comm, r.stream);
  });
}

TEST(Collective, Reduce) {
  expectOutputs({{}, {200, 201}, {}}, [](Rank &r, void *in, void *out) {
    return ncclReduce(in, r.rank == 1 ? out : nullptr, 2, ncclInt32, ncclMax, 1,
                      r.comm, r.stream);
  });
}

TEST(Collective, ReduceScatter) {
  expectOutputs({{300, 303}, {306, 309}, {312, 315}}, [](Rank &r, void *in,
                                                         void *out) {
    return ncclReduceScatter(in, out, 2, ncclInt32, ncclSum, r.comm, r.stream);
  });
}

TEST(Collective, Broadcast) {
  expectOutputs({{200, 201}}, [](Rank &r, void *in, void *out) {
    return ncclBroadcast(in, out, 2, ncclInt32, 2, r.comm, r.stream);
  });
}

TEST(Collective, AllGather) {
  expectOutputs({{0, 1, 100, 101, 200, 201}}, [](Rank &r, void *in, void *out) {
    return ncclAllGather(in, out, 2, ncclInt32, r.comm, r.stream);
  });
}

TEST(Collective, AlltoAll) {
  expectOutputs({{0, 100, 200}, {1, 101, 201}, {2, 102, 202}},
                [](Rank &r, void *in, void *out) {
                  return ncclAlltoAll(in, out, 1, ncclInt32, r.comm, r.stream);
                });
}

TEST(Collective, RingShiftAndSendToSelf) {
  expectOutputs(
      {{200, 0}, {0, 100}, {100, 200}}, [](Rank &r, void *in, void *out) {
        int *outputs = static_cast<int *>(out);
        ok(ncclGroupStart());
        ok(ncclRecv(outputs, 1, ncclInt32, (r.rank + 2) % 3, r.comm, r.stream));
        ok(ncclSend(in, 1, ncclInt32, (r.rank + 1) % 3, r.comm, r.other));
        ok(ncclSend(in, 1, ncclInt32, r.rank, r.comm, r.stream));
        ok(ncclRecv(outputs + 1, 1, ncclInt32, r.rank, r.comm, r.stream));
        return ncclGroupEnd();
      });
}

SHOAL_CLEAN_TEST(Collective, ScatterAndGatherInPlace) {
  onThreads(2, [](Rank &r) {
    CUdeviceptr all = r.prepare<int>({1 + r.rank, 10});
    void *own = pointer(all + 4ul * r.rank);
    ok(ncclReduceScatter(pointer(all), own, 1, ncclInt32, ncclSum, r.comm,
                         r.other));
    // Launches on one communicator run in order, even on two streams.
    ok(ncclAllGather(own, pointer(all), 1, ncclInt32, r.comm, r.stream));
    EXPECT_EQ(r.download<int>(all, 2), (Ints{3, 20}));
  });
}

SHOAL_CLEAN_TEST(Collective, OneRankCopies) {
  onThreads(1, [](Rank &r) {
    CUdeviceptr data = r.prepare<int>({5, 0});
    ok(ncclAllGather(pointer(data), pointer(data + 4), 1, ncclInt32, r.comm,
                     r.stream));
    EXPECT_EQ(r.download<int>(data, 2), (Ints{5, 5}));
  });
}

/// Reduces `count` copies of each rank's value, and checks that all ranks get
/// the same bits.
template <typename T>
std::vector<T> allReduce(ncclDataType_t type, ncclRedOp_t op,
                         const std::vector<T> &values, size_t count = 1) {
  std::vector<std::vector<T>> results(values.size());
  onThreads(values.size(), [&](Rank &r) {
    CUdeviceptr data = r.prepare(std::vector(count, values[r.rank]));
    ok(ncclAllReduce(pointer(data), pointer(data), count, type, op, r.comm,
                     r.stream));
    results[r.rank] = r.download<T>(data, count);
  });
  for (const std::vector<T> &result : results)
    EXPECT_EQ(std::memcmp(result.data(), results[0].data(), count * sizeof(T)),
              0);
  return results[0];
}

SHOAL_CLEAN_TEST(Numerics, MinAndMaxDropNaN) {
  EXPECT_EQ(allReduce<f32>(ncclFloat32, ncclMax, {NAN, 1, 2})[0], 2);
  EXPECT_EQ(allReduce<f64>(ncclFloat64, ncclMin, {3, NAN, 2})[0], 2);
  EXPECT_TRUE(std::isnan(allReduce<f32>(ncclFloat32, ncclMax, {NAN, NAN})[0]));
}

SHOAL_CLEAN_TEST(Numerics, HalvesRoundAtEveryHopInAnOrderThatVaries) {
  // 2048 + 1 rounds back to 2048, unless the two ones meet first.
  std::vector<f16> sums = allReduce<f16>(ncclFloat16, ncclSum, {2048, 1, 1}, 3);
  EXPECT_EQ(std::multiset<f32>(sums.begin(), sums.end()),
            (std::multiset<f32>{2048, 2048, 2050}));
}

SHOAL_CLEAN_TEST(Numerics, TheOrderVariesByCommunicatorAndSize) {
  std::set<f32> byCommunicator, bySize;
  for (int i = 0; i < 20; ++i)
    byCommunicator.insert(
        allReduce<bf16>(ncclBfloat16, ncclSum, {256, 1, 1})[0]);
  onThreads(3, [&](Rank &r) {
    CUdeviceptr in = r.upload(std::vector<bf16>(20, r.rank ? 1 : 256));
    CUdeviceptr out = r.prepare(std::vector<bf16>(20));
    for (size_t count = 1; count <= 20; ++count) {
      ok(ncclAllReduce(pointer(in), pointer(out), count, ncclBfloat16, ncclSum,
                       r.comm, r.stream));
      if (r.rank == 0)
        bySize.insert(r.download<bf16>(out, 1)[0]);
    }
  });
  EXPECT_EQ(byCommunicator, (std::set<f32>{256, 258}));
  EXPECT_EQ(bySize, (std::set<f32>{256, 258}));
}

SHOAL_CLEAN_TEST(Numerics, FloatAverageMultipliesFirst) {
  EXPECT_EQ(f32(allReduce<f16>(ncclFloat16, ncclAvg, {6e4, 6e4})[0]), 6e4);
  // In bf16, a third is 171/512, and 5 * 171/512 rounds to 214/128.
  EXPECT_EQ(f32(allReduce<bf16>(ncclBfloat16, ncclAvg, {5, 0, 0})[0]),
            214 / 128.);
}

SHOAL_CLEAN_TEST(Numerics, IntegerAverageWrapsThenTruncates) {
  EXPECT_EQ(allReduce<i8>(ncclInt8, ncclAvg, {100, 101})[0], -27);
  EXPECT_EQ(allReduce<u8>(ncclUint8, ncclProd, {16, 17})[0], 16);
}

} // namespace
} // namespace shoal::sim::test
