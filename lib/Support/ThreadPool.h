/// \file
/// Threads that work in rounds beside their caller.

#ifndef SHOAL_SUPPORT_THREADPOOL_H
#define SHOAL_SUPPORT_THREADPOOL_H

#include "Support/Waiting.h"

#include <functional>
#include <string>
#include <vector>

namespace shoal::runtime {

/// The caller is member 0: with a core for each member there is none left for
/// it to wait on, and a hand-over would cost two wake-ups.
class ThreadPool {
public:
  /// `task` takes the member's number, and must not throw. `wanted` is for
  /// the error: "4 threads for each replica".
  ThreadPool(int64_t members, Spinner spinner,
             std::function<void(int64_t)> task, const std::string &wanted);
  ~ThreadPool() { shutDown(); }

  /// Begins a round that has so many units of work.
  void expect(uint32_t units) {
    unfinished.store(units, std::memory_order_relaxed);
  }
  /// Has the other members run the task. One that is late runs it once for all
  /// the rounds that it has missed.
  void wake();
  /// Any member counts off the units that it has done.
  void finish(uint32_t units) {
    if (units > 0 && unfinished.fetch_sub(units) == units && callerSleeps)
      unfinished.wakeAll();
  }
  /// Returns whether all units are done, after `limit` at most.
  bool join(Seconds limit);

private:
  void serve(int64_t member);
  void shutDown();

  std::function<void(int64_t)> task;
  Spinner spinner;
  std::vector<std::thread> threads;

  alignas(cacheSpacing) Futex round{};
  std::atomic<int32_t> sleepers = 0;
  std::atomic<bool> stopping = false;

  alignas(cacheSpacing) Futex unfinished{};
  std::atomic<bool> callerSleeps = false;
};

} // namespace shoal::runtime

#endif // SHOAL_SUPPORT_THREADPOOL_H
