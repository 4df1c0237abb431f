/// \file
/// What `mpirun`, `srun` or `torchrun` has told this process, and how the
/// processes that it has started meet.

#ifndef SHOAL_RUNTIME_PROCESSES_LAUNCHER_H
#define SHOAL_RUNTIME_PROCESSES_LAUNCHER_H

#include "Runtime/Processes/Processes.h"

#include <memory>

namespace shoal::runtime {

struct Launch {
  int64_t rank, size;
  /// Not every launcher tells these.
  std::optional<int64_t> localRank;
  std::optional<bool> onOneMachine;
  /// The same for all of the job's processes. Empty if the launcher has none.
  std::string job = {};
  /// "HOST:PORT" for process 0 to listen on, if the launcher gives one.
  std::string address = {};
  /// Whether MPI can start under this launcher.
  bool startsMpi = false;
};

/// Returns nothing unless this is one of several processes. Fails if the
/// launcher's variables make no sense.
std::optional<Launch> findLaunch();

/// If the launcher does not say, this goes by the address or else by the ranks.
bool isOnOneMachine(const Launch &launch);

/// Returns once all have connected to process 0, which then listens no more.
/// Without an address, they must be on one machine.
std::unique_ptr<Processes> meet(const Launch &launch, Seconds timeout);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_PROCESSES_LAUNCHER_H
