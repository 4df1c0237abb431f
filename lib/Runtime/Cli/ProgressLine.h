/// \file
/// Shows how far a long run has come.

#ifndef SHOAL_RUNTIME_CLI_PROGRESSLINE_H
#define SHOAL_RUNTIME_CLI_PROGRESSLINE_H

#include <atomic>
#include <chrono>
#include <string>

namespace shoal::runtime {

/// One line on standard error, if that is a terminal. It appears after a
/// second, and is erased at the end.
class ProgressLine {
public:
  /// The run starts after `first` of its `steps`.
  ProgressLine(int64_t first, int64_t steps);
  ProgressLine(const ProgressLine &) = delete;
  ProgressLine &operator=(const ProgressLine &) = delete;
  ~ProgressLine();

  static bool isWanted();

  /// Any thread may call this.
  void reach(int64_t step) { done.store(step, std::memory_order_relaxed); }
  /// Draws the line, if it is time to.
  void update();

private:
  using Clock = std::chrono::steady_clock;

  int64_t first, steps;
  std::atomic<int64_t> done;
  Clock::time_point start = Clock::now(), due = start + std::chrono::seconds(1);
  bool drawn = false;
};

/// Returns "step 1200 of 5000 (24%), 310 steps/s, 0:12 left".
std::string describeProgress(int64_t done, int64_t steps, double perSecond);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_CLI_PROGRESSLINE_H
