/// \file
/// Makes this process one of a job's, if a launcher has started several.

#ifndef SHOAL_RUNTIME_RUNNER_JOINJOB_H
#define SHOAL_RUNTIME_RUNNER_JOINJOB_H

#include "Processes/Processes.h"

#include "shoal/Runtime/Runner.h"

namespace shoal::runtime {

/// Returns null if this process has all the replicas. It sets NCCL's variables,
/// so it comes before any use of NCCL.
std::unique_ptr<Processes> joinJob(const Manifest &manifest,
                                   const RunOptions &options);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_RUNNER_JOINJOB_H
