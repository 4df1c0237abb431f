#include "shoal/Runtime/Machine/Timings.h"

#include <algorithm>
#include <cmath>

namespace shoal::runtime {

/// Returns the rising curve that is closest to the times in relative error, by
/// pooling neighbours that are out of order. Noise must not make a larger call
/// look cheaper, or passes would pad calls to get there.
static Curve fitCurve(std::map<int64_t, std::vector<double>> &timesBySize) {
  struct Run {
    double logSum;
    int64_t length;
    double mean() const { return logSum / static_cast<double>(length); }
  };
  std::vector<Run> runs;
  for (auto &[bytes, times] : timesBySize) {
    std::ranges::sort(times);
    Run run{std::log(times[(times.size() - 1) / 2]), 1};
    for (; !runs.empty() && runs.back().mean() > run.mean(); runs.pop_back())
      run = {run.logSum + runs.back().logSum, run.length + runs.back().length};
    runs.push_back(run);
  }
  Curve curve;
  auto size = timesBySize.begin();
  for (const Run &run : runs)
    for (int64_t i = 0; i < run.length; ++i, ++size)
      curve.points.push_back(
          {static_cast<double>(size->first), std::exp(run.mean())});
  return curve;
}

/// Finds the bandwidth at which the formulas give the time that was measured.
static void fitNetwork(Machine::Transport &transport, const Timing &timing) {
  transport.replicasPerHost =
      std::max<int64_t>(timing.groupSize / timing.hosts, 1);
  double low = 1e-3, high = 1e3;
  while (high > low * 1.0001) {
    transport.networkGbps = std::sqrt(low * high);
    double us = Machine::getCallUs(transport, timing.kind,
                                   static_cast<double>(timing.bytes),
                                   timing.groupSize, timing.hosts);
    (us > timing.us ? low : high) = transport.networkGbps;
  }
}

void fit(Machine::Transport &transport, std::span<const Timing> timings) {
  std::map<std::pair<CallKind, int64_t>, std::map<int64_t, std::vector<double>>>
      series;
  const Timing *largestAcross = nullptr;
  for (const Timing &timing : timings) {
    if (timing.hosts == 1)
      series[{timing.kind, timing.groupSize}][timing.bytes].push_back(
          timing.us);
    else if (!largestAcross || timing.bytes > largestAcross->bytes)
      largestAcross = &timing;
  }
  if (!series.empty())
    transport.calls.clear();
  for (auto &[key, timesBySize] : series)
    transport.calls[key.first][key.second] = fitCurve(timesBySize);
  if (largestAcross)
    fitNetwork(transport, *largestAcross);
}

} // namespace shoal::runtime
