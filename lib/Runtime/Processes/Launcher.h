/// \file
/// What `mpirun`, `srun` or `torchrun` has told this process.

#ifndef SHOAL_RUNTIME_PROCESSES_LAUNCHER_H
#define SHOAL_RUNTIME_PROCESSES_LAUNCHER_H

#include <cstdint>
#include <optional>
#include <string>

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

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_PROCESSES_LAUNCHER_H
