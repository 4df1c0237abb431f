/// \file
/// The processes of a job, of which this is one. All of this runs without the
/// interpreter's lock.

#ifndef SHOAL_PYTHON_PROCESSES_H
#define SHOAL_PYTHON_PROCESSES_H

#include "Runtime/Processes/Processes.h"
#include "shoal/Runtime/Session.h"

namespace shoal::python {

/// Returns the processes that a back end runs so many replicas in, or null if
/// it runs them all in this one.
runtime::Processes *findProcesses(const std::string &backend, int64_t replicas,
                                  runtime::Seconds timeout);

/// Returns this process's rank and the number of processes.
std::pair<int64_t, int64_t> countProcesses(const std::string &backend);

/// Does `work` with the processes of the job, once all make `claim`. If
/// it fails in one, it fails in all. If one has had a signal, all run its
/// handler first.
void together(std::string_view claim,
              const std::function<void(runtime::Processes &)> &work);

/// The same, but after a signal this returns false and leaves the handler to
/// the caller.
bool tryTogether(std::string_view claim,
                 const std::function<void(runtime::Processes &)> &work);

/// Ends the job and throws, as this process cannot do its part in `together`.
void abandonJob(std::string_view cause);

} // namespace shoal::python

#endif // SHOAL_PYTHON_PROCESSES_H
