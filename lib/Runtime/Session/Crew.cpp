#include "Session/Crew.h"

#include "shoal/Runtime/Error.h"

namespace shoal::runtime {

Crew::Crew(int64_t members, std::function<void(int64_t)> task)
    : task(std::move(task)), spinner(members) {
  try {
    for (int64_t member = 1; member < members; ++member)
      threads.emplace_back(&Crew::serve, this, member);
  } catch (const std::exception &error) {
    dismiss();
    fail("expected a thread for each of ", members,
         " replicas, but the system allowed only ", threads.size() + 1, ": ",
         error.what());
  }
}

Crew::~Crew() { dismiss(); }

void Crew::start() {
  working.store(threads.size(), std::memory_order_relaxed);
  startRound();
  task(0);
}

bool Crew::join(Seconds limit) {
  if (spinner.spinUntil([&] { return working == 0; }))
    return true;
  callerSleeps = true;
  if (uint32_t left = working)
    working.sleepIf(left, limit);
  callerSleeps = false;
  return working == 0;
}

void Crew::serve(int64_t member) {
  for (uint32_t served = 0;; ++served) {
    if (!spinner.spinUntil([&] { return round != served; })) {
      ++sleepers;
      while (round == served)
        round.sleepIf(served);
      --sleepers;
    }
    if (dismissed)
      return;
    task(member);
    if (--working == 0 && callerSleeps)
      working.wakeAll();
  }
}

void Crew::startRound() {
  ++round;
  if (sleepers > 0)
    round.wakeAll();
}

void Crew::dismiss() {
  dismissed = true;
  startRound();
  for (std::thread &thread : threads)
    thread.join();
}

} // namespace shoal::runtime
