#include "Runtime/Cpu/ThreadTeam.h"

#include "shoal/Runtime/Error.h"

namespace shoal::runtime {

ThreadTeam::ThreadTeam(int64_t members, Spinner spinner)
    : spinner(spinner), queues(members) {
  try {
    for (int64_t member = 1; member < members; ++member)
      threads.emplace_back(&ThreadTeam::serve, this, member);
  } catch (const std::exception &error) {
    shutDown();
    fail("expected ", members, " threads for each replica, but the system ",
         "allowed one only ", threads.size() + 1, ": ", error.what());
  }
}

ThreadTeam::~ThreadTeam() { shutDown(); }

void ThreadTeam::distribute(int64_t parts, const void *nextTask,
                            Caller nextCaller) {
  task = nextTask;
  caller = nextCaller;
  unfinished.store(parts, std::memory_order_relaxed);
  auto firstOf = [&](int64_t member) {
    return static_cast<int32_t>((parts * member + size() - 1) / size());
  };
  for (int64_t member = 0; member < size(); ++member)
    queues[member].range.store({firstOf(member), firstOf(member + 1)},
                               std::memory_order_release);
  startRound();
  work(0);
  if (spinner.spinUntil([&] { return unfinished == 0; }))
    return;
  callerSleeps = true;
  while (uint32_t left = unfinished)
    unfinished.sleepIf(left);
  callerSleeps = false;
}

/// A member that comes late may find the parts of a later round, and that is as
/// good.
void ThreadTeam::work(int64_t member) {
  uint32_t done = 0;
  for (int64_t distance = 0; distance < size(); ++distance) {
    std::atomic<Range> &queue = queues[(member + distance) % size()].range;
    for (Range range = queue; range.begin < range.end;) {
      // The owner takes from the front, and the others from the back.
      Range rest = range;
      int32_t part = distance == 0 ? rest.begin++ : --rest.end;
      if (!queue.compare_exchange_weak(range, rest))
        continue;
      caller(task, part, member);
      ++done;
      range = rest;
    }
  }
  bool isLast = done > 0 && (unfinished -= done) == 0;
  if (isLast && callerSleeps)
    unfinished.wakeAll();
}

void ThreadTeam::serve(int64_t member) {
  _mm_setcsr(replicaFloatMode);
  for (uint32_t seen = 0;;) {
    if (!spinner.spinUntil([&] { return round != seen; })) {
      ++sleepers;
      while (round == seen)
        round.sleepIf(seen);
      --sleepers;
    }
    seen = round;
    if (stopping)
      return;
    work(member);
  }
}

void ThreadTeam::startRound() {
  ++round;
  if (sleepers > 0)
    round.wakeAll();
}

void ThreadTeam::shutDown() {
  stopping = true;
  startRound();
  for (std::thread &thread : threads)
    thread.join();
}

} // namespace shoal::runtime
