/// \file
/// The threads that replicas run on.

#ifndef SHOAL_RUNTIME_SESSION_THREADPOOL_H
#define SHOAL_RUNTIME_SESSION_THREADPOOL_H

#include "Support/Waiting.h"

#include <functional>
#include <vector>

namespace shoal::runtime {

/// Runs a task on several threads at once, as often as asked. The caller is
/// member 0: with a core for each member there is none left for it to wait on,
/// and a hand-over would cost two wake-ups.
class ThreadPool {
public:
  /// `task` takes the member's number, and must not throw.
  ThreadPool(int64_t members, std::function<void(int64_t)> task);
  ~ThreadPool();

  /// Starts the other members' tasks, and does member 0's.
  void start();
  /// Returns whether the other members have finished, after `limit` at most.
  bool join(Seconds limit);

private:
  void serve(int64_t member);
  void startRound();
  void shutDown();

  std::function<void(int64_t)> task;
  Spinner spinner;
  std::vector<std::thread> threads;

  alignas(cacheSpacing) Futex round{};
  std::atomic<int32_t> sleepers = 0;
  bool stopping = false;

  alignas(cacheSpacing) Futex working{};
  std::atomic<bool> callerSleeps = false;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_SESSION_THREADPOOL_H
