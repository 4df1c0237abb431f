/// \file
/// Ends a tool whose replica does not come back from its code.

#ifndef SHOAL_RUNTIME_SESSION_WATCHDOG_H
#define SHOAL_RUNTIME_SESSION_WATCHDOG_H

#include "Runtime/Device/Backend.h"

namespace shoal::runtime {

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

#endif // SHOAL_RUNTIME_SESSION_WATCHDOG_H
