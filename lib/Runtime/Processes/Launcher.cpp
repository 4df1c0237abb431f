#include "Processes/Launcher.h"

#include "Processes/Environment.h"

#include "shoal/Runtime/CommandLine.h"
#include "shoal/Runtime/Error.h"
#include "shoal/Runtime/Image.h"

namespace shoal::runtime {
namespace {

/// The names of a launcher's variables.
struct Launcher {
  const char *size, *rank, *localRank;
  /// One of these two is null.
  const char *localSize, *machines;
  std::vector<const char *> job;
};

int64_t readNumber(const char *name, int64_t low, int64_t high) {
  try {
    return parseInteger(readVariable(name), low, high);
  } catch (const Error &error) {
    fail("the launcher's variable ", name, ": ", error.what());
  }
}

} // namespace

std::optional<Launch> findLaunch() {
  // The first ones may run inside the later ones. SLURM_NTASKS would not do, as
  // a batch script has it too.
  const Launcher launchers[] = {
      {"WORLD_SIZE",
       "RANK",
       "LOCAL_RANK",
       "LOCAL_WORLD_SIZE",
       nullptr,
       {"TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_PORT"}},
      {"OMPI_COMM_WORLD_SIZE",
       "OMPI_COMM_WORLD_RANK",
       "OMPI_COMM_WORLD_LOCAL_RANK",
       "OMPI_COMM_WORLD_LOCAL_SIZE",
       nullptr,
       {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"}},
      {"PMI_SIZE",
       "PMI_RANK",
       "MPI_LOCALRANKID",
       "MPI_LOCALNRANKS",
       nullptr,
       {}},
      {"SLURM_STEP_NUM_TASKS",
       "SLURM_PROCID",
       "SLURM_LOCALID",
       nullptr,
       "SLURM_STEP_NUM_NODES",
       {"SLURM_JOB_ID", "SLURM_STEP_ID"}},
  };
  for (const Launcher &launcher : launchers) {
    if (readVariable(launcher.size).empty() ||
        readVariable(launcher.localRank).empty())
      continue;
    int64_t size = readNumber(launcher.size, 1, maxReplicas);
    if (size == 1)
      return std::nullopt;
    Launch launch{readNumber(launcher.rank, 0, size - 1), size,
                  readNumber(launcher.localRank, 0, size - 1),
                  launcher.machines
                      ? readNumber(launcher.machines, 1, size) == 1
                      : readNumber(launcher.localSize, 1, size) == size,
                  ""};
    for (const char *name : launcher.job)
      if (std::string value = readVariable(name); !value.empty())
        launch.job += value + "/";
    launch.startsMpi = &launcher != &launchers[0];
    // torchrun itself listens on the port that it names.
    if (std::string host = readVariable("MASTER_ADDR");
        !launch.onOneMachine && !host.empty() &&
        !readVariable("MASTER_PORT").empty())
      launch.address =
          concat(host, ":", readNumber("MASTER_PORT", 1, 65534) + 1);
    return launch;
  }
  return std::nullopt;
}

} // namespace shoal::runtime
