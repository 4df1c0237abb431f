#include "Runtime/Session/Failure.h"

#include "Runtime/Processes/Processes.h"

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

} // namespace shoal::runtime
