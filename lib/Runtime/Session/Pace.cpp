#include "Session/Pace.h"

namespace shoal::runtime {

/// Processes agree about this often, or before every step if those are longer.
static constexpr Seconds betweenAgreements(0.05);

int64_t Pace::begin(const Job &next) {
  job = &next;
  granted = 0;
  stride = 1;
  if (!job->stop)
    return job->steps;
  for (Seat &seat : seats)
    seat.progress.store(0, std::memory_order_relaxed);
  return processes ? offer() : job->steps;
}

int64_t Pace::offer() {
  int64_t left = job->steps - granted;
  if (!job->stop)
    return left;
  lastOffer = Clock::now();
  return *job->stop ? 0 : std::min(stride, left);
}

bool Pace::extend() {
  double growth = betweenAgreements / (Clock::now() - lastOffer);
  stride = std::max<int64_t>(1, stride * std::min(growth, 2.0));
  int64_t steps =
      processes->agree("is between two steps", {.steps = offer()}).steps;
  grant(steps);
  return steps > 0;
}

/// Waits until another replica has begun `step`, or all are waiting before it.
bool Pace::isBehind(int64_t seat, int64_t step) {
  uint64_t own = 2 * step + 1;
  seats[seat].progress = own;
  bool isBehind = false;
  auto isSettled = [&] {
    isBehind = std::ranges::any_of(
        seats, [&](const Seat &other) { return other.progress > own; });
    return isBehind || std::ranges::all_of(seats, [&](const Seat &other) {
             return other.progress == own;
           });
  };
  // Those that it waits for have deadlines of their own.
  pollUntil(isSettled, [&] {
    monitor.noteProgress(seat);
    monitor.check(seat);
  });
  return isBehind;
}

} // namespace shoal::runtime
