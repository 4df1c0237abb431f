/// \file
/// Lets replicas wait for each other, and stops them all when one cannot go on.

#ifndef SHOAL_RUNTIME_DEVICE_MONITOR_H
#define SHOAL_RUNTIME_DEVICE_MONITOR_H

#include "Support/Waiting.h"

#include <exception>
#include <functional>
#include <variant>
#include <vector>

namespace shoal::runtime {

/// Unwinds a replica whose run has stopped. The monitor holds the cause.
struct Stopped : std::exception {};

/// Each replica checks its own deadline, and
/// replica 0, which is on the caller's thread, asks about interruptions. Here
/// replicas are numbered by their local ids in this process.
class Monitor {
public:
  /// Every replica that has not retired is asleep.
  struct Deadlock {};
  struct Timeout {
    int64_t replica;
    Seconds after;
  };
  using Cause = std::variant<std::exception_ptr, Deadlock, Timeout>;

  /// The time between two questions about interruption.
  static constexpr Seconds tick{0.05};

  Monitor(int64_t replicas, Seconds timeout);

  /// Begins a run. `interrupted` may be empty, and must outlive the run.
  void begin(const std::function<bool()> &interrupted);
  /// Stops the run and wakes every replica. Only the first cause is kept.
  void stop(Cause cause) noexcept;
  bool isStopped() const { return stopped; }
  /// Why the run was stopped. To be read when every replica has returned.
  const Cause &cause() const { return firstCause; }
  /// Whether a replica has gone past the timeout. Any thread may ask.
  bool isOverdue(int64_t replica) const;
  /// On the caller's thread: asks whether to stop, if a tick has passed.
  void checkInterruption() noexcept;

  // A replica calls the rest with its own number, except for `wake`.

  /// Starts the timeout afresh.
  void noteProgress(int64_t replica);
  /// Throws `Stopped` if the run has stopped, or must now.
  void check(int64_t replica);
  /// The replica has taken its last step, and will wake nobody.
  void retire() noexcept { leave(); }

  /// Returns when `ready` does, or throws `Stopped`. Whoever makes `ready` true
  /// must then call `wake`, and both sides must be sequentially consistent.
  template <typename Ready>
  void await(int64_t replica, const Ready &ready) {
    if (spinner.spinUntil(ready))
      return;
    do {
      sleepers[replica].asleep.store(1);
      if (ready() || stopped)
        wake(replica);
      sleep(replica);
    } while (!ready());
  }
  void wake(int64_t replica) noexcept;

  const Seconds timeout;

private:
  struct Sleeper {
    alignas(cacheSpacing) Futex asleep{};
    alignas(cacheSpacing) std::atomic<Seconds> deadline{};
  };

  void sleep(int64_t replica);
  void leave() noexcept;
  Seconds watch(int64_t replica) noexcept;

  Spinner spinner;
  std::vector<Sleeper> sleepers;
  std::atomic<bool> stopped = false;
  Cause firstCause;

  alignas(cacheSpacing) const std::function<bool()> *interrupted = nullptr;
  Seconds nextQuestion{};

  /// The replicas that are neither asleep nor retired. A waker counts the
  /// sleeper in before it wakes it, so this is never too low.
  alignas(cacheSpacing) std::atomic<int64_t> awake = 0;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_DEVICE_MONITOR_H
