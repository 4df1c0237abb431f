#include "Support/Host.h"
#include "FileRig.h"
#include "Runtime/Cpu/ThreadTeam.h"

#include <latch>

namespace shoal::runtime {
namespace {

using CoresTest = InFolder;

TEST_F(CoresTest, HeedsTheLeastQuotaOfItsControlGroups) {
  std::filesystem::create_directories("proc/self");
  std::filesystem::create_directories("sys/fs/cgroup/a/b");
  std::filesystem::create_directories("sys/fs/cgroup/cpu/c");
  writeFile("sys/fs/cgroup/a/b/cpu.max", "max 100000\n");
  writeFile("sys/fs/cgroup/a/cpu.max", "350000 100000\n");
  writeFile("sys/fs/cgroup/cpu/c/cpu.cfs_quota_us", "-1\n");
  writeFile("sys/fs/cgroup/cpu/c/cpu.cfs_period_us", "100000\n");
  writeFile("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  writeFile("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  writeFile("proc/self/cgroup", "0::/a/b\n");
  EXPECT_EQ(findCores(".").quota, 3);
  writeFile("proc/self/cgroup", "4:cpu,cpuacct:/c\n");
  EXPECT_EQ(findCores(".").count(), 1);
  writeFile("proc/self/cgroup", "3:cpuset:/c\n");
  EXPECT_EQ(findCores(".").count(), findAffinity().count());
}

TEST_F(CoresTest, ProcessesOnAHostDivideWhatTheyHaveInCommon) {
  Cores all{1, 0b111111, maxCores}, elsewhere{2, 0b111111, maxCores};
  Cores low{1, 0b000111, maxCores}, high{1, 0b111000, maxCores};
  Cores limited{1, 0b111111, 4}, one{1, 0b1, maxCores};
  auto first = [](const std::vector<Cores> &job) { return shareCores(job, 0); };
  EXPECT_EQ(first({all, elsewhere}), 6);
  EXPECT_EQ(first({all, all, all}), 2);
  EXPECT_EQ(first({low, high}), 3);
  EXPECT_EQ(first({limited, limited}), 2);
  EXPECT_EQ(first({one, one}), 1);
}

TEST(ThreadTeam, DoesEachPartOnceAndOrdersTheRounds) {
  for (int64_t members : {1, 2, 3, 5}) {
    ThreadTeam team(members, Spinner(members));
    std::vector<int64_t> counts(11), expected(11);
    for (int64_t round = 0; round < 2000; ++round) {
      int64_t parts = round % 12;
      team.run(parts, [&](int64_t part, int64_t) { ++counts[part]; });
      for (int64_t part = 0; part < parts; ++part)
        ++expected[part];
      ASSERT_EQ(counts, expected);
    }
  }
}

TEST(ThreadTeam, EveryMemberWakesAndHasTheReplicasFloatMode) {
  unsigned before = _mm_getcsr();
  _mm_setcsr(before | _MM_FLUSH_ZERO_ON | _MM_ROUND_UP);
  ThreadTeam team(3, Spinner(3));
  _mm_setcsr(replicaFloatMode);
  std::this_thread::sleep_for(std::chrono::milliseconds(5));
  std::latch together(3);
  std::vector<unsigned> modes(3);
  team.run(3, [&](int64_t, int64_t member) {
    modes[member] = _mm_getcsr() & ~_MM_EXCEPT_MASK;
    together.arrive_and_wait();
  });
  _mm_setcsr(before);
  EXPECT_THAT(modes, testing::Each(replicaFloatMode));
}

} // namespace
} // namespace shoal::runtime
