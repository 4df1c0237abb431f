#include "Support/ThreadPool.h"

#include "shoal/Runtime/Error.h"

namespace shoal::runtime {

ThreadPool::ThreadPool(int64_t members, Spinner spinner,
                       std::function<void(int64_t)> task,
                       const std::string &wanted)
    : task(std::move(task)), spinner(spinner) {
  try {
    for (int64_t member = 1; member < members; ++member)
      threads.emplace_back(&ThreadPool::serve, this, member);
  } catch (const std::exception &error) {
    shutDown();
    fail("expected ", wanted, ", but the system allowed only ",
         threads.size() + 1, ": ", error.what());
  }
}

bool ThreadPool::join(Seconds limit) {
  if (spinner.spinUntil([&] { return unfinished == 0; }))
    return true;
  callerSleeps = true;
  if (uint32_t left = unfinished)
    unfinished.sleepIf(left, limit);
  callerSleeps = false;
  return unfinished == 0;
}

void ThreadPool::serve(int64_t member) {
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
    task(member);
  }
}

void ThreadPool::wake() {
  ++round;
  if (sleepers > 0)
    round.wakeAll();
}

void ThreadPool::shutDown() {
  stopping = true;
  wake();
  for (std::thread &thread : threads)
    thread.join();
}

} // namespace shoal::runtime
