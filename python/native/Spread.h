/// \file
/// Arrays whose replicas are processes, of which this is one. All of this runs
/// without the interpreter's lock.

#ifndef SHOAL_PYTHON_SPREAD_H
#define SHOAL_PYTHON_SPREAD_H

#include "Memory.h"
#include "Runtime/Processes/Processes.h"
#include "shoal/Runtime/Session.h"

namespace shoal::python {

/// Returns the processes that a back end runs so many replicas in, or null if
/// it runs them all in this one.
runtime::Processes *findProcesses(const std::string &backend, int64_t replicas,
                                  runtime::Seconds timeout);

/// Returns this process's rank and the number of processes.
std::pair<int64_t, int64_t> countProcesses(const std::string &backend);

/// Takes the places of this process's replicas, and returns all devices.
Devices toDevices(std::span<const runtime::Place> places,
                  const runtime::Processes *processes);

bool isSpread(const Devices &devices);
/// The one replica of a spread array that is this process's.
int64_t ownReplica(const Devices &devices);

/// Does `work` with the processes of spread arrays, once all make `claim`. If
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

/// Copies between two replicas' buffers. Every process must call it.
void relay(runtime::Processes &processes, Memory &source, int64_t from,
           int64_t sourceOffset, Memory &target, int64_t to, int64_t offset,
           int64_t bytes);

} // namespace shoal::python

#endif // SHOAL_PYTHON_SPREAD_H
