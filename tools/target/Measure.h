/// \file
/// Times small programs on this machine.

#ifndef SHOAL_TOOLS_TARGET_MEASURE_H
#define SHOAL_TOOLS_TARGET_MEASURE_H

#include "shoal/Runtime/Machine/Machine.h"

namespace shoal::runtime {

struct MeasureOptions {
  std::string backend;
  /// The largest group to measure.
  int64_t replicas = 0;
  /// The largest buffer.
  int64_t bytes = 64 << 20;
};

/// Replaces the figures of `machine` that can be measured.
void measure(Machine &machine, const MeasureOptions &options);

} // namespace shoal::runtime

#endif // SHOAL_TOOLS_TARGET_MEASURE_H
