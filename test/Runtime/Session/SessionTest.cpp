#include "Rig.h"

#include <cfenv>
#include <pthread.h>
#include <set>

namespace shoal::runtime {
namespace {

using testing::Each;
using testing::HasSubstr;

void doNothing(const Step &) {}

std::string refusalOf(const Manifest &manifest) {
  return messageOf([&] { Rig rig(manifest); });
}

TEST(Session, HooksSurroundEachStepOnTheReplicasThread) {
  Rig rig(3);
  std::vector<std::string> logs(3);
  std::vector<std::set<std::thread::id>> threads(3);
  auto log = [&](int64_t replica, const std::string &text) {
    logs[replica] += text;
    threads[replica].insert(std::this_thread::get_id());
  };
  rig.job.steps = 2;
  rig.job.beforeStep = [&](int64_t id, int64_t i) { log(id, concat("<", i)); };
  rig.job.afterStep = [&](int64_t id, int64_t i) { log(id, concat(i, ">")); };
  for (int job = 0; job < 2; ++job)
    rig.run([&](const Step &step) { log(step.id, "-"); });
  EXPECT_THAT(logs, Each("<0-0><1-1><0-0><1-1>"));
  EXPECT_THAT(threads, Each(testing::SizeIs(1)));
}

TEST(Session, NoJobIsMissedWhetherThreadsSpinOrSleep) {
  for (int64_t replicas : {2, 9}) {
    Rig rig(replicas);
    std::vector<int> steps(replicas);
    for (int job = 1; job <= 300; ++job) {
      rig.run([&](const Step &step) { ++steps[step.id]; });
      ASSERT_THAT(steps, Each(job));
      if (job % 10 == 0)
        sleepMs(job / 500.0);
    }
  }
}

TEST(Session, EachReplicaHasItsOwnAlignedPool) {
  Manifest manifest = Rig::manifestOf(3);
  manifest.poolBytes = 8;
  Rig(manifest).run([](const Step &step) {
    EXPECT_EQ(reinterpret_cast<uintptr_t>(step.pool) % bufferAlignment, 0u);
    auto *value = static_cast<int64_t *>(step.pool);
    *value = step.id;
    step.call(callOf(ShoalAllReduce, 0), nullptr, nullptr);
    EXPECT_EQ(*value, step.id);
  });
}

TEST(Session, ServesMatmuls) {
  Rig(2).run([](const Step &step) {
    float a[] = {2, 3}, b[] = {5, 7}, c = 0;
    ShoalMatmul dot{ShoalF32, 0, 1, 1, 1, 2, {0, 2, 1}, {0, 1, 1}, {0, 1, 1}};
    EXPECT_EQ(step.functions.matmul(step.replica, &dot, a, b, &c), 0);
    EXPECT_EQ(c, 31);
  });
}

TEST(Session, ReplicasIgnoreTheCallersRoundingMode) {
  std::fesetround(FE_UPWARD);
  volatile float one = 1, tiny = 1e-10f;
  Rig(2).run([&](const Step &) { EXPECT_EQ(one + tiny, 1); });
  EXPECT_GT(one + tiny, 1);
  std::fesetround(FE_TONEAREST);
}

TEST(Session, RefusesAnotherBackEnd) {
  Manifest manifest = Rig::manifestOf(2);
  manifest.backend = "abacus";
  EXPECT_THAT(
      refusalOf(manifest),
      HasSubstr("but got 'abacus'; this build of Shoal has no such back end"));
}

TEST(Session, RefusesACommunicatorThatLeavesAReplicaOut) {
  Manifest manifest = Rig::manifestOf(3);
  manifest.communicators = {{{0, 2}}};
  EXPECT_THAT(refusalOf(manifest), HasSubstr("each replica once"));
}

TEST(Session, RefusesPoolsLargerThanTheMachine) {
  Manifest manifest = Rig::manifestOf(2);
  manifest.poolBytes = int64_t{1} << 62;
  EXPECT_THAT(refusalOf(manifest), HasSubstr("fit in this machine's"));
}

TEST(Session, ReportsThreadsThatCannotBeCreated) {
  pthread_attr_t usual, impossible;
  pthread_getattr_default_np(&usual);
  pthread_attr_init(&impossible);
  pthread_attr_setstacksize(&impossible, size_t{1} << 60);
  pthread_setattr_default_np(&impossible);
  EXPECT_THAT(refusalOf(Rig::manifestOf(3)),
              HasSubstr("expected a thread for each of 3 replicas"));
  pthread_setattr_default_np(&usual);
  pthread_attr_destroy(&impossible);
  pthread_attr_destroy(&usual);
}

TEST(Session, RefusesAJobWithTheWrongBuffers) {
  Rig rig(2);
  rig.job.buffers = rig.job.buffers.first(1);
  EXPECT_EQ(rig.failureOf(doNothing),
            "expected buffers for 2 replicas, but found them for 1");
}

TEST(Session, RefusesAJobInsideAJob) {
  Manifest manifest;
  Session session(manifest, {[](auto...) -> int64_t { return 0; }});
  std::vector<std::vector<void *>> buffers(1);
  Job job;
  job.buffers = buffers;
  job.afterStep = [&](int64_t, int64_t) { session.run(job); };
  EXPECT_THAT(messageOf([&] { session.run(job); }),
              HasSubstr("running another job"));
}

} // namespace
} // namespace shoal::runtime
