/// \file
/// Timelines in the JSON format that Perfetto and Chrome's tracing read.

#ifndef SHOAL_RUNTIME_TRACE_TRACEFILE_H
#define SHOAL_RUNTIME_TRACE_TRACEFILE_H

#include <cstdint>
#include <span>
#include <string>

namespace shoal::runtime {

/// The rows of one replica's timeline.
enum class Lane { Steps, Compute, Calls };

struct TraceEvent {
  Lane lane;
  std::string name;
  double startUs = 0;
  double us = 0;
  /// Each of these is left out if it is empty or 0.
  std::string location = {};
  int64_t bytes = 0;
  int64_t groupSize = 0;
};

/// Returns one replica's part of a trace, under the heading `title`.
std::string printTracePart(int64_t replica, const std::string &title,
                           std::span<const TraceEvent> events);

/// Returns the file that holds such parts.
std::string printTrace(std::span<const std::string> parts);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_TRACE_TRACEFILE_H
