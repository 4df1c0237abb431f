#include "Runtime/Session/Failure.h"

#include "Support/Signals.h"

#include "shoal/Runtime/Error.h"

namespace shoal::runtime {

void throwFailure(const Monitor::Cause &cause, const Transport &transport,
                  int32_t first, std::span<const int32_t> locals,
                  Processes *processes) {
  std::map<int32_t, std::string> stalls;
  for (int32_t localId : locals) {
    std::optional<Stall> stall = transport.findStall(localId);
    if (stall && stall->orElse)
      stalls[first + localId] =
          concat(stall->call.describe(), ", or ", stall->orElse);
    else if (stall && !stall->absent.empty())
      stalls[first + localId] =
          describeStall(stall->call.describe(), stall->absent);
  }

  if (const auto *error = std::get_if<std::exception_ptr>(&cause)) {
    try {
      std::rethrow_exception(*error);
    } catch (const Error &error) {
      if (processes)
        processes->abandon(FailureReport::Kind::Failed, error.what(),
                           stalls[first]);
      throw;
    }
  }
  const auto *timeout = std::get_if<Monitor::Timeout>(&cause);
  if (!timeout)
    fail("deadlock: every replica is waiting or has finished",
         describeStalls(stalls));
  std::string text =
      concat("timed out: replica ", first + timeout->replica,
             " finished no call or step in ", timeout->after.count(), " s");
  if (processes)
    processes->abandon(FailureReport::Kind::TimedOut, text, stalls[first]);
  fail(text, describeStalls(stalls));
}

/// The wait is longer than processes take to tell each other of a failure.
static constexpr Seconds checkInterval(0.5);
static constexpr int graceChecks = 8;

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
  for (int checks = 0; !stopping; stopping.sleepIf(0, checkInterval)) {
    std::optional<int64_t> late;
    for (int64_t localId = 0; localId < std::ssize(locals) && !late; ++localId)
      if (locals[localId].isBusy &&
          (monitor.isStopped() || monitor.isOverdue(localId)))
        late = localId;
    checks = late ? checks + 1 : 0;
    if (late && checks > graceChecks)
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
