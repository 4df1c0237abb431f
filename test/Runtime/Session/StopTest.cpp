#include "Rig.h"

namespace shoal::runtime {
namespace {

using testing::Each;

TEST(Stop, ReplicasFinishTheLatestStepThatAnyHasBegun) {
  Rig rig(3);
  std::atomic<bool> stop = false;
  std::vector<int64_t> steps(3);
  rig.job.steps = INT64_MAX;
  rig.job.stop = &stop;
  rig.run([&](const Step &step) {
    if (++steps[step.id] == 100 && step.id == 2)
      stop = true;
    while (step.id != 2 && !stop)
      sleepMs(1);
  });
  EXPECT_THAT(steps, Each(100));
  EXPECT_EQ(rig.taken, 100);

  rig.run([](const Step &) { ADD_FAILURE(); });
  EXPECT_EQ(rig.taken, 0);
}

TEST(Stop, NoReplicaIsLeftInACall) {
  Rig rig(4);
  rig.job.steps = 30;
  for (int64_t last = 1; last <= rig.job.steps; ++last) {
    std::atomic<bool> stop = false;
    std::vector<int64_t> steps(4);
    rig.job.stop = &stop;
    rig.run([&](const Step &step) {
      int64_t sum = 0;
      EXPECT_TRUE(step.call(callOf(ShoalAllReduce), &step.id, &sum));
      if (++steps[step.id] == last && step.id == last % 4)
        stop = true;
    });
    EXPECT_THAT(steps, Each(rig.taken));
    EXPECT_THAT(rig.taken - last, testing::AnyOf(0, 1));
  }
}

} // namespace
} // namespace shoal::runtime
