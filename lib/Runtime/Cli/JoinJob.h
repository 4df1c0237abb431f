/// \file
/// Makes this process one of a job's, if a launcher has started several.

#ifndef SHOAL_RUNTIME_CLI_JOINJOB_H
#define SHOAL_RUNTIME_CLI_JOINJOB_H

#include "Runtime/Processes/Processes.h"

#include "shoal/Runtime/Runner.h"

namespace shoal::runtime {

/// Returns null if this process has all the replicas. It comes before any other
/// use of the back end.
Processes *joinJob(const Manifest &manifest, const RunOptions &options);

/// Joins the job, checks that all its processes are to do the same, and calls
/// `body`. If that fails in one process, it fails in all.
void runInJob(const Manifest &manifest, Code code, const RunOptions &options,
              const std::function<void(Processes *)> &body);

/// What `run` does once the code is loaded.
void runEntry(const Manifest &manifest, Code code, const RunOptions &options);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_CLI_JOINJOB_H
