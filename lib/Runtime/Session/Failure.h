/// \file
/// Says why a run stopped, even if a replica does not come back from its code.

#ifndef SHOAL_RUNTIME_SESSION_FAILURE_H
#define SHOAL_RUNTIME_SESSION_FAILURE_H

#include "Runtime/Device/Backend.h"

namespace shoal::runtime {

/// Throws the cause. For a deadlock or a timeout that is an `Error` which says
/// who waited where, and for whom. It asks the replicas in `locals`, which must
/// have returned; local id 0 has replica `first`. Other `processes` stop too,
/// and add to the message.
[[noreturn]] void throwFailure(const Monitor::Cause &cause,
                               const Transport &transport, int32_t first,
                               std::span<const int32_t> locals,
                               Processes *processes = nullptr);

/// Nothing can stop a thread inside a kernel or a user's function, so its run
/// never returns. If there is a `fatalErrorHandler`, this calls it once such a
/// replica is well past the timeout or another's failure.
class Watchdog {
public:
  /// This process has `locals` replicas, from number `first` on.
  Watchdog(int64_t first, int64_t locals, const Monitor &monitor,
           Backend &backend);
  ~Watchdog();

  /// A replica calls this before and after each round.
  void setBusy(int64_t localId, bool isBusy) {
    locals[localId].isBusy.store(isBusy, std::memory_order_release);
  }

private:
  struct alignas(cacheSpacing) LocalReplica {
    std::atomic<bool> isBusy = false;
  };

  void watch();
  std::string explain(int64_t late) const;

  int64_t first;
  std::vector<LocalReplica> locals;
  const Monitor &monitor;
  Backend &backend;
  Futex stopping{};
  std::thread thread;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_SESSION_FAILURE_H
