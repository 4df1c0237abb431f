#include "Runtime/Cli/Benchmark.h"

#include "Runtime/Processes/Processes.h"

#include <algorithm>

namespace shoal::runtime {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

/// Returns the time from the first replica's start to the last one's end. The
/// replicas read the clock, so handing them the job is not counted. Each batch
/// is a job of its own because replicas that exchange nothing drift apart, and
/// only the end of a job gathers them.
static Microseconds timeBatch(Session &session, const Storage &storage,
                              int64_t steps) {
  std::vector<Clock::time_point> starts(storage.buffers().size());
  std::vector<Clock::time_point> ends(starts.size());
  int64_t first = storage.replicas().front();
  Job job;
  job.steps = steps;
  job.buffers = storage.buffers();
  job.keepsBuffers = true;
  job.beforeStep = [&](int64_t replica, int64_t step) {
    if (step == 0)
      starts[replica - first] = Clock::now();
  };
  job.afterStep = [&, last = steps - 1](int64_t replica, int64_t step) {
    if (step == last)
      ends[replica - first] = Clock::now();
  };
  session.run(job);
  return std::ranges::max(ends) - std::ranges::min(starts);
}

double measureStep(Session &session, const Storage &storage,
                   Processes *processes, Microseconds length) {
  return measureStep(
      [&](int64_t steps) { return timeBatch(session, storage, steps); },
      processes, length);
}

double measureStep(const std::function<Microseconds(int64_t)> &timeSteps,
                   Processes *processes, Microseconds length) {
  // All processes must take the same steps, so they go by the longest time.
  auto longest = [&](Microseconds own) {
    return processes ? std::ranges::max(processes->allGather(own)) : own;
  };
  auto time = [&](int64_t steps) { return longest(timeSteps(steps)); };

  // The warm-up finds a batch that dwarfs the time that threads take to wake.
  // It asks twice, as one stall could make a short batch seem long enough.
  int64_t batch = 1;
  while (time(batch) < 3ms || time(batch) < 3ms)
    batch *= 2;

  std::vector<double> samples;
  for (Clock::time_point start = Clock::now();
       samples.size() < 5 || longest(Clock::now() - start) < length;)
    samples.push_back((time(batch) / batch).count());
  std::ranges::sort(samples);
  return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
}

} // namespace shoal::runtime
