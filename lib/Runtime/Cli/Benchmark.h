/// \file
/// Times a step.

#ifndef SHOAL_RUNTIME_CLI_BENCHMARK_H
#define SHOAL_RUNTIME_CLI_BENCHMARK_H

#include "Runtime/Cli/Storage.h"
#include "shoal/Runtime/Session.h"

namespace shoal::runtime {

using Microseconds = std::chrono::duration<double, std::micro>;

constexpr std::chrono::milliseconds usualBenchmark(300);

/// Has `timeSteps` take steps for about `length` but at least 5 after a
/// warm-up, and returns the median step's microseconds. Short steps are timed
/// in batches of a few milliseconds. If there are `processes`, all must call
/// this.
double measureStep(const std::function<Microseconds(int64_t steps)> &timeSteps,
                   Processes *processes, Microseconds length = usualBenchmark);

/// Measures more steps on what is in `storage`.
double measureStep(Session &session, const Storage &storage,
                   Processes *processes, Microseconds length = usualBenchmark);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_CLI_BENCHMARK_H
