/// \file
/// Ends a job early, with every replica after the same step.

#ifndef SHOAL_RUNTIME_SESSION_STEPLIMIT_H
#define SHOAL_RUNTIME_SESSION_STEPLIMIT_H

#include "Runtime/Device/Monitor.h"
#include "Runtime/Processes/Processes.h"

#include "shoal/Runtime/Session.h"

namespace shoal::runtime {

/// Serves `Job::stop`. Replicas need not be at the same step. Those in one
/// process finish the latest that any has begun. Processes cannot see that, so
/// they agree from time to time on how many more to take.
class StepLimit {
public:
  StepLimit(int64_t locals, Monitor &monitor, Processes *processes)
      : locals(locals), monitor(monitor), processes(processes) {}

  /// Returns how many steps this process would take before the next agreement.
  int64_t begin(const Job &next);
  /// Takes the fewest that any process would.
  void grant(int64_t steps) { granted += steps; }

  /// Returns whether a replica is to take `step`. It asks before each one.
  bool allows(int64_t localId, int64_t step) {
    if (step == granted)
      return step < job->steps && extend();
    if (!job->stop || processes)
      return true;
    if (job->stop->load(std::memory_order_relaxed) && !isBehind(localId, step))
      return false;
    locals[localId].progress.store(2 * step + 2, std::memory_order_relaxed);
    return true;
  }
  /// The number of steps, once every replica has returned.
  int64_t taken() const {
    return job->stop && !processes ? locals[0].progress / 2 : granted;
  }

private:
  using Clock = std::chrono::steady_clock;

  struct alignas(cacheSpacing) LocalReplica {
    /// It is 2 s + 1 while the replica waits before step s, and 2 s + 2 once it
    /// has begun that.
    std::atomic<uint64_t> progress = 0;
  };

  int64_t offer();
  bool extend();
  bool isBehind(int64_t localId, int64_t step);

  std::vector<LocalReplica> locals;
  Monitor &monitor;
  Processes *processes;
  const Job *job = nullptr;
  /// The steps that all may take, and how many this process offers at a time.
  int64_t granted = 0, stride = 1;
  Clock::time_point lastOffer;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_SESSION_STEPLIMIT_H
