#include "Runtime/Session/StepLimit.h"

namespace shoal::runtime {

/// Processes agree about this often, or before every step if those are longer.
static constexpr Seconds betweenAgreements(0.05);

int64_t StepLimit::begin(const Job &next) {
  job = &next;
  granted = 0;
  stride = 1;
  if (!job->stop)
    return job->steps;
  for (LocalReplica &local : locals)
    local.progress.store(0, std::memory_order_relaxed);
  return processes ? offer() : job->steps;
}

int64_t StepLimit::offer() {
  int64_t left = job->steps - granted;
  if (!job->stop)
    return left;
  lastOffer = Clock::now();
  return *job->stop ? 0 : std::min(stride, left);
}

bool StepLimit::extend() {
  double growth = betweenAgreements / (Clock::now() - lastOffer);
  stride = std::max<int64_t>(1, stride * std::min(growth, 2.0));
  int64_t steps =
      processes->agree("is between two steps", {.steps = offer()}).steps;
  grant(steps);
  return steps > 0;
}

/// Waits until another replica has begun `step`, or all are waiting before it.
bool StepLimit::isBehind(int64_t localId, int64_t step) {
  uint64_t own = 2 * step + 1;
  locals[localId].progress = own;
  bool isBehind = false;
  auto isSettled = [&] {
    isBehind = std::ranges::any_of(locals, [&](const LocalReplica &other) {
      return other.progress > own;
    });
    return isBehind ||
           std::ranges::all_of(locals, [&](const LocalReplica &other) {
             return other.progress == own;
           });
  };
  // Those that it waits for have deadlines of their own.
  pollUntil(isSettled, [&] {
    monitor.noteProgress(localId);
    monitor.check(localId);
  });
  return isBehind;
}

} // namespace shoal::runtime
