#include "Session/Watchdog.h"

#include "Session/Failure.h"
#include "Session/LastWords.h"

#include "shoal/Runtime/Error.h"

namespace shoal::runtime {

/// The wait is longer than processes take to tell each other of a failure.
static constexpr Seconds betweenLooks(0.5);
static constexpr int patientLooks = 8;

Watchdog::Watchdog(int64_t first, int64_t seats, const Monitor &monitor,
                   Backend &backend)
    : first(first), seats(seats), monitor(monitor), backend(backend) {
  if (lastResort)
    thread = std::thread(&Watchdog::watch, this);
}

Watchdog::~Watchdog() {
  dismissed.store(1);
  dismissed.wakeAll();
  if (thread.joinable())
    thread.join();
}

void Watchdog::watch() {
  for (int looks = 0; !dismissed; dismissed.sleepIf(0, betweenLooks)) {
    std::optional<int64_t> late;
    for (int64_t seat = 0; seat < std::ssize(seats) && !late; ++seat)
      if (seats[seat].isBusy &&
          (monitor.isStopped() || monitor.isOverdue(seat)))
        late = seat;
    looks = late ? looks + 1 : 0;
    if (late && looks > patientLooks)
      lastResort(explain(*late));
  }
}

std::string Watchdog::explain(int64_t late) const {
  std::vector<int32_t> returned, stuck;
  for (int32_t seat = 0; seat < std::ssize(seats); ++seat)
    if (seats[seat].isBusy)
      stuck.push_back(first + seat);
    else
      returned.push_back(seat);
  try {
    throwFailure(monitor.isStopped() ? monitor.cause()
                                     : Monitor::Timeout{late, monitor.timeout},
                 backend.transport(), first, returned);
  } catch (const std::exception &error) {
    return concat(error.what(), "\n  ", nameReplicas(stuck),
                  " did not return from a kernel, a function or a file");
  }
}

} // namespace shoal::runtime
