/// \file
/// From measured calls to a target's curves.

#ifndef SHOAL_RUNTIME_MACHINE_TIMINGS_H
#define SHOAL_RUNTIME_MACHINE_TIMINGS_H

#include "shoal/Runtime/Machine/Machine.h"

#include <span>

namespace shoal::runtime {

struct Timing {
  CallKind kind;
  int64_t groupSize;
  int64_t hosts;
  /// Of the call's larger buffer.
  int64_t bytes;
  double us;
};

/// Timings within one host replace all of the curves. Those across hosts set
/// the replicas of a host and the network's bandwidth.
void fit(Machine::Transport &transport, std::span<const Timing> timings);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_MACHINE_TIMINGS_H
