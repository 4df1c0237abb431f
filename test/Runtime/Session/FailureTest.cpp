/// \file
/// How a run ends when it cannot go on.

#include "Rig.h"

#include <cmath>

namespace shoal::runtime {
namespace {

using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;

void sumIds(const Step &step) {
  int64_t value = step.id;
  step.call(callOf(ShoalAllReduce), &value, &value);
}

void loopUntilStopped(const Step &step) {
  while (step.poll() >= 0)
    std::this_thread::yield();
}

/// Returns the error when replica 2 of 3 changes a `reduce` of one element.
std::string disagree(void (*change)(ShoalCall &call, int64_t &root)) {
  return Rig(3).failureOf([&](const Step &step) {
    ShoalCall call = callOf(ShoalReduce, 1, step.id == 2 ? "b:3:4" : "a:1:2");
    int64_t root = 0, value = 0;
    if (step.id == 2)
      change(call, root);
    EXPECT_FALSE(step.call(call, &value, &value, root));
  });
}

TEST(Failure, CallsThatDisagreeAreNamed) {
  std::string start =
      "b:3:4: replica 2 disagrees with replica 0's reduce at a:1:2: expected ";
  EXPECT_EQ(disagree([](ShoalCall &c, int64_t &) { c.op = ShoalAllGather; }),
            start + "op reduce, but found all_gather");
  EXPECT_EQ(disagree([](ShoalCall &c, int64_t &) { c.count = 1 << 30; }),
            start + "count 1, but found 1073741824");
  EXPECT_EQ(disagree([](ShoalCall &c, int64_t &) { c.scalar = ShoalF64; }),
            start + "type i64, but found f64");
  EXPECT_EQ(disagree([](ShoalCall &c, int64_t &) { c.kind = ShoalMax; }),
            start + "kind sum, but found max");
  EXPECT_EQ(disagree([](ShoalCall &, int64_t &root) { root = 1; }),
            start + "root 0, but found 1");
}

TEST(Failure, ASendAndItsReceiveMustAgree) {
  EXPECT_EQ(Rig(2).failureOf([](const Step &step) {
    int64_t values[2] = {};
    if (step.id == 0)
      step.call(callOf(ShoalSend, 1, "a:1:2"), values, nullptr, 1);
    else
      step.call(callOf(ShoalRecv, 2, "b:3:4"), nullptr, values, 0);
  }),
            "b:3:4: replica 1 disagrees with replica 0's send at a:1:2: "
            "expected count 1, but found 2");
}

TEST(Failure, RootsAndPeersMustFitTheReplicasOwnGroup) {
  Manifest manifest = Rig::manifestOf(4);
  manifest.communicators = {{{0, 1, 2}, {3}}};
  Rig rig(manifest);
  int64_t values[4] = {};
  EXPECT_EQ(
      rig.failureOf([&](const Step &step) {
        step.call(callOf(ShoalBroadcast), &values[step.id], &values[step.id],
                  2);
      }),
      "test.mlir:1:1: replica 3 expected a root from 0 to 0, but found 2");
  EXPECT_THAT(rig.failureOf([&](const Step &step) {
    if (step.id == 1)
      step.call(callOf(ShoalSend), values, nullptr, -1);
  }),
              EndsWith("replica 1 expected a peer from 0 to 2, but found -1"));
}

TEST(Failure, MalformedCallsAreRefused) {
  Rig rig(1);
  auto refusal = [&](int64_t ShoalCall::*field, int64_t value) {
    ShoalCall call = callOf(ShoalAllReduce);
    call.*field = value;
    return rig.failureOf(
        [&](const Step &step) { step.call(call, nullptr, nullptr); });
  };
  EXPECT_THAT(refusal(&ShoalCall::op, 8), HasSubstr("an op from 0 to 7"));
  EXPECT_THAT(refusal(&ShoalCall::scalar, -1), HasSubstr("expected a type"));
  EXPECT_THAT(refusal(&ShoalCall::count, -1), HasSubstr("expected a count"));
  EXPECT_THAT(refusal(&ShoalCall::communicator, 1), HasSubstr("number 1"));
  EXPECT_THAT(refusal(&ShoalCall::kind, ShoalMaximum),
              EndsWith("expected a kind that suits i64, but found maximum"));
}

TEST(Failure, MisusedGroupsAndRequestsAreRefused) {
  Rig rig(1);
  EXPECT_THAT(rig.failureOf([](const Step &step) { step.groupEnd(); }),
              HasSubstr("had not started"));
  EXPECT_THAT(rig.failureOf([](const Step &step) {
    step.groupStart();
    step.groupStart();
  }),
              HasSubstr("inside another"));
  EXPECT_THAT(rig.failureOf([](const Step &step) {
    step.start(callOf(ShoalAllReduce, 0), nullptr, nullptr);
  }),
              HasSubstr("to wait for every call"));
  EXPECT_THAT(rig.failureOf([](const Step &step) {
    step.wait(step.start(callOf(ShoalAllReduce, 0), nullptr, nullptr) + 5);
  }),
              HasSubstr("a request that it does not have"));
}

TEST(Failure, ADeadlockNeedsNoTimeout) {
  EXPECT_EQ(Rig(64, INFINITY).failureOf([](const Step &step) {
    if (step.id != 3)
      sumIds(step);
  }),
            "deadlock: every replica is waiting or has finished\n"
            "  replicas 0, 1, 2, 4, 5, 6, 7, 8 and 55 more waited in "
            "all_reduce at test.mlir:1:1 for replica 3, which did not arrive");
}

TEST(Failure, ADeadlockNamesEachPlace) {
  EXPECT_THAT(
      Rig(2, INFINITY).failureOf([](const Step &step) {
        int64_t value = 0;
        if (step.id == 0)
          step.call(callOf(ShoalSend, 1, "a:1:2"), &value, nullptr, 1);
        else
          step.call(callOf(ShoalRecv, 1, "b:3:4"), nullptr, &value, 1);
      }),
      AllOf(HasSubstr("replica 0 waited in send at a:1:2 for replica 1"),
            HasSubstr("replica 1 waited in recv at b:3:4 for replica 1")));
}

TEST(Failure, ATimeoutNamesTheCallAndWhoIsAbsent) {
  for (int64_t absent : {0, 1})
    EXPECT_THAT(
        Rig(2, 0.2).failureOf([&](const Step &step) {
          step.id == absent ? loopUntilStopped(step) : sumIds(step);
        }),
        AllOf(StartsWith("timed out: "),
              EndsWith(concat("in 0.2 s\n  replica ", 1 - absent,
                              " waited in all_reduce at test.mlir:1:1 for "
                              "replica ",
                              absent, ", which did not arrive"))));
}

TEST(Failure, AnEndlessLoopTimesOut) {
  EXPECT_EQ(Rig(1, 0.02).failureOf(loopUntilStopped),
            "timed out: replica 0 finished no call or step in 0.02 s");
}

TEST(Failure, EachCallRestartsTheTimeout) {
  EXPECT_NO_THROW(Rig(2, 0.5).run([](const Step &step) {
    for (int i = 0; i < 30; ++i) {
      sleepMs(20);
      sumIds(step);
    }
  }));
}

TEST(Failure, AnInterruptionIsNoticedWhateverTheCallerIsDoing) {
  Rig rig(2, INFINITY);
  std::thread::id caller = std::this_thread::get_id();
  rig.job.interrupted = [&] {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    return true;
  };
  for (auto *first : {loopUntilStopped, sumIds, +[](const Step &) {}})
    EXPECT_EQ(rig.failureOf([&](const Step &step) {
      step.id == 0 ? first(step) : loopUntilStopped(step);
    }),
              "the run was interrupted");
}

TEST(Failure, AHooksErrorStopsAllAndTheSessionRunsAgain) {
  Rig rig(5);
  rig.job.steps = INT64_MAX;
  rig.job.afterStep = [](int64_t replica, int64_t step) {
    if (replica == 3 && step == 2)
      fail("disk full");
  };
  EXPECT_EQ(rig.failureOf(sumIds), "disk full");

  rig.job.steps = 2;
  rig.run([](const Step &step) {
    int64_t value = step.id;
    EXPECT_TRUE(step.call(callOf(ShoalAllReduce), &value, &value));
    EXPECT_EQ(value, 10);
  });
}

TEST(Failure, BuffersMayBeFreedAsSoonAsACallFails) {
  // Replica 0 has a long share and replica 1 hardly any. Replica 2 stops the
  // run at about that time, and a late read would find its memory unmapped.
  Manifest manifest = Rig::manifestOf(3);
  manifest.communicators = {{{0, 1}, {2}}};
  Rig rig(manifest);
  for (int round = 0; round < 10; ++round)
    EXPECT_THAT(rig.failureOf([&](const Step &step) {
      if (step.id == 2) {
        sleepMs(round);
        step.groupEnd();
        return;
      }
      constexpr int64_t count = 1 << 17;
      ShoalCall call = callOf(ShoalReduceScatter, count);
      call.sendBlocks = {1, 1};
      Buffer send(8 * count), recv(8 * count);
      while (step.call(call, send.data(), recv.data()))
        continue;
    }),
                HasSubstr("replica 2 ended a group"));
}

} // namespace
} // namespace shoal::runtime
