/// \file
/// Makes this process one of a job's, for as long as it lives.

#ifndef SHOAL_RUNTIME_PROCESSES_JOIN_H
#define SHOAL_RUNTIME_PROCESSES_JOIN_H

#include "Runtime/Processes/Launcher.h"
#include "Runtime/Processes/Processes.h"

#include "shoal/Runtime/Image/LoadedCode.h"

namespace shoal::runtime {

/// Returns MPI's processes, and starts MPI unless the host program has. Fails
/// unless there is one for each replica.
Processes &joinMpi(int64_t replicas, Seconds timeout);

/// For a job on one machine. Left alone, NCCL would listen on a public
/// interface.
void keepNcclOnLoopback();

/// Returns the processes that a launcher has started for a GPU each. They meet
/// at the launch's address, on this machine, or else through MPI.
Processes &joinLaunch(const Launch &launch, Seconds timeout);

/// Returns the claim for `Processes::agree` that this process runs `code`.
std::string describeProgram(Code code);

/// Makes `processes` leave their job when this process exits, and then calls
/// `after`, if there is one and all have left in good order.
void leaveAtExit(Processes &processes, std::function<void()> after = {});

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_PROCESSES_JOIN_H
