#include "Runtime/Session/ThreadPool.h"

#include "shoal/Runtime/Error.h"

namespace shoal::runtime {

ThreadPool::ThreadPool(int64_t members, std::function<void(int64_t)> task)
    : task(std::move(task)), spinner(members) {
  try {
    for (int64_t member = 1; member < members; ++member)
      threads.emplace_back(&ThreadPool::serve, this, member);
  } catch (const std::exception &error) {
    shutDown();
    fail("expected a thread for each of ", members,
         " replicas, but the system allowed only ", threads.size() + 1, ": ",
         error.what());
  }
}

ThreadPool::~ThreadPool() { shutDown(); }

void ThreadPool::start() {
  working.store(threads.size(), std::memory_order_relaxed);
  startRound();
  task(0);
}

bool ThreadPool::join(Seconds limit) {
  if (spinner.spinUntil([&] { return working == 0; }))
    return true;
  callerSleeps = true;
  if (uint32_t left = working)
    working.sleepIf(left, limit);
  callerSleeps = false;
  return working == 0;
}

void ThreadPool::serve(int64_t member) {
  for (uint32_t served = 0;; ++served) {
    if (!spinner.spinUntil([&] { return round != served; })) {
      ++sleepers;
      while (round == served)
        round.sleepIf(served);
      --sleepers;
    }
    if (stopping)
      return;
    task(member);
    if (--working == 0 && callerSleeps)
      working.wakeAll();
  }
}

void ThreadPool::startRound() {
  ++round;
  if (sleepers > 0)
    round.wakeAll();
}

void ThreadPool::shutDown() {
  stopping = true;
  startRound();
  for (std::thread &thread : threads)
    thread.join();
}

} // namespace shoal::runtime
