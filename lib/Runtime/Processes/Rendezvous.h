/// \file
/// Connects the processes that a launcher has started.

#ifndef SHOAL_RUNTIME_PROCESSES_RENDEZVOUS_H
#define SHOAL_RUNTIME_PROCESSES_RENDEZVOUS_H

#include "Runtime/Processes/Launcher.h"
#include "Runtime/Processes/Processes.h"
#include "Support/Waiting.h"

#include <memory>

namespace shoal::runtime {

/// If the launcher does not say, this goes by the address or else by the ranks.
bool isOnOneMachine(const Launch &launch);

/// Returns once all have connected to process 0, which then listens no more.
/// Without an address, they must be on one machine.
std::unique_ptr<Processes> meet(const Launch &launch, Seconds timeout);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_PROCESSES_RENDEZVOUS_H
