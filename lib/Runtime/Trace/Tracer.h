/// \file
/// Measures a run's timeline.

#ifndef SHOAL_RUNTIME_TRACE_TRACER_H
#define SHOAL_RUNTIME_TRACE_TRACER_H

#include "Runtime/Device/Backend.h"

namespace shoal::runtime {

/// Stands between the replicas and any back end, so a run without one pays
/// nothing.
class Tracer {
public:
  /// With `processes`, all of them must make one, and call `take`.
  Tracer(Backend &backend, const Manifest &manifest, int64_t localCount,
         Processes *processes);
  ~Tracer();

  /// What a replica uses in place of the back end's own.
  Device &device(int64_t localId);
  Endpoint &endpoint(int64_t localId);

  /// Returns the trace of all that ran since the last call. Only the first
  /// process gets it.
  std::string take();

private:
  class LocalReplica;
  Backend &backend;
  Processes *processes;
  std::vector<std::unique_ptr<LocalReplica>> locals;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_TRACE_TRACER_H
