/// \file
/// Says why a run stopped.

#ifndef SHOAL_RUNTIME_SESSION_FAILURE_H
#define SHOAL_RUNTIME_SESSION_FAILURE_H

#include "Transport.h"

#include <map>

namespace shoal::runtime {

class Processes;

/// Returns "replica 3", or "replicas 0, 1, 2".
std::string nameReplicas(std::span<const int32_t> replicas);

/// Returns "all_reduce at step.mlir:4:8 for replica 3, which did not arrive".
std::string describeStall(std::string_view place,
                          const std::vector<int32_t> &absent);

/// Takes each waiting replica's stall, and returns a line for each that
/// differs. Every line starts with a line break.
std::string describeStalls(const std::map<int32_t, std::string> &stalls);

/// Throws the cause. For a deadlock or a timeout that is an `Error` which says
/// who waited where, and for whom. It asks the replicas in `seats`, which must
/// have returned; seat 0 has replica `first`. Other `processes` stop too, and
/// add to the message.
[[noreturn]] void throwFailure(const Monitor::Cause &cause,
                               const Transport &transport, int32_t first,
                               std::span<const int32_t> seats,
                               Processes *processes = nullptr);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_SESSION_FAILURE_H
