/// \file
/// Keeps MPI's blocking calls within reach of a timeout.

#ifndef SHOAL_RUNTIME_BACKENDS_MPI_WORKERTHREAD_H
#define SHOAL_RUNTIME_BACKENDS_MPI_WORKERTHREAD_H

#include "Support/Waiting.h"

#include <future>

namespace shoal::runtime {

/// Makes calls on a thread that can be left behind. It is always the same one,
/// as MPI must be finalized by the thread that initialized it. It is
/// never destroyed.
class WorkerThread {
public:
  WorkerThread() {
    std::thread([this] {
      while (true) {
        while (!waiting.exchange(0))
          waiting.sleepIf(0);
        std::exchange(task, {})();
      }
    }).detach();
  }

  /// Returns false if `call` has not returned within `limit`. It then may still
  /// be running, so it must not refer to the caller's variables.
  template <typename Call>
  bool run(Call call, Seconds limit) {
    task = std::packaged_task<void()>(std::move(call));
    std::future<void> done = task.get_future();
    waiting.store(1);
    waiting.wakeAll();
    if (done.wait_for(limit) != std::future_status::ready)
      return false;
    done.get();
    return true;
  }

private:
  std::packaged_task<void()> task;
  Futex waiting{};
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_BACKENDS_MPI_WORKERTHREAD_H
