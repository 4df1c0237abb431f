#include "Runtime/Session/Watchdog.h"

#include "Runtime/Session/Failure.h"
#include "Support/FatalError.h"
#include "Runtime/Processes/FailureReport.h"

#include "shoal/Runtime/Error.h"

namespace shoal::runtime {

/// The wait is longer than processes take to tell each other of a failure.
static constexpr Seconds betweenLooks(0.5);
static constexpr int patientLooks = 8;

Watchdog::Watchdog(int64_t first, int64_t locals, const Monitor &monitor,
                   Backend &backend)
    : first(first), locals(locals), monitor(monitor), backend(backend) {
  if (fatalErrorHandler)
    thread = std::thread(&Watchdog::watch, this);
}

Watchdog::~Watchdog() {
  stopping.store(1);
  stopping.wakeAll();
  if (thread.joinable())
    thread.join();
}

void Watchdog::watch() {
  for (int looks = 0; !stopping; stopping.sleepIf(0, betweenLooks)) {
    std::optional<int64_t> late;
    for (int64_t localId = 0; localId < std::ssize(locals) && !late; ++localId)
      if (locals[localId].isBusy &&
          (monitor.isStopped() || monitor.isOverdue(localId)))
        late = localId;
    looks = late ? looks + 1 : 0;
    if (late && looks > patientLooks)
      fatalErrorHandler(explain(*late));
  }
}

std::string Watchdog::explain(int64_t late) const {
  std::vector<int32_t> returned, stuck;
  for (int32_t localId = 0; localId < std::ssize(locals); ++localId)
    if (locals[localId].isBusy)
      stuck.push_back(first + localId);
    else
      returned.push_back(localId);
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
