#include "Runtime/Device/Monitor.h"

#include "shoal/Runtime/Error.h"

#include <algorithm>
#include <ctime>

namespace shoal::runtime {

/// Good to a few milliseconds, and cheap enough to read in every service.
static Seconds now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return Seconds(time.tv_sec + time.tv_nsec * 1e-9);
}

Monitor::Monitor(int64_t replicas, Seconds timeout)
    : timeout(timeout), spinner(replicas), sleepers(replicas) {}

void Monitor::begin(const std::function<bool()> &interrupted) {
  this->interrupted = interrupted ? &interrupted : nullptr;
  nextQuestion = interrupted ? now() + tick : Seconds::max();
  awake.store(std::ssize(sleepers), std::memory_order_relaxed);
  if (stopped)
    stopped = false;
}

void Monitor::stop(Cause cause) noexcept {
  if (stopped.exchange(true))
    return;
  firstCause = std::move(cause);
  for (int64_t replica = 0; replica < std::ssize(sleepers); ++replica)
    wake(replica);
}

void Monitor::checkInterruption() noexcept {
  if (!interrupted || stopped || now() < nextQuestion)
    return;
  try {
    if ((*interrupted)())
      fail("the run was interrupted");
  } catch (...) {
    stop(std::current_exception());
  }
  nextQuestion = now() + tick;
}

void Monitor::noteProgress(int64_t replica) {
  sleepers[replica].deadline.store(now() + timeout, std::memory_order_relaxed);
}

bool Monitor::isOverdue(int64_t replica) const {
  return sleepers[replica].deadline.load() < now();
}

/// Stops the run if it is time to, and returns how long until the next look.
Seconds Monitor::watch(int64_t replica) noexcept {
  Seconds left = sleepers[replica].deadline.load() - now();
  if (left.count() < 0)
    stop(Timeout{replica, timeout});
  if (replica != 0 || !interrupted)
    return left;
  checkInterruption();
  return std::min(left, tick);
}

void Monitor::check(int64_t replica) {
  watch(replica);
  if (stopped)
    throw Stopped();
}

void Monitor::sleep(int64_t replica) {
  leave();
  Futex &asleep = sleepers[replica].asleep;
  while (asleep)
    asleep.sleepIf(1, watch(replica));
  if (stopped)
    throw Stopped();
}

void Monitor::wake(int64_t replica) noexcept {
  Futex &asleep = sleepers[replica].asleep;
  if (!asleep)
    return;
  ++awake;
  if (asleep.exchange(0))
    asleep.wakeAll();
  else
    --awake;
}

void Monitor::leave() noexcept {
  auto isAsleep = [](const Sleeper &sleeper) { return sleeper.asleep != 0; };
  if (--awake == 0 && std::ranges::any_of(sleepers, isAsleep))
    stop(Deadlock{});
}

} // namespace shoal::runtime
