#include "Runtime/Processes/Launcher.h"

#include "Support/Environment.h"

#include "shoal/Runtime/Error.h"
#include "shoal/Runtime/Image.h"
#include "shoal/Support/Sizes.h"

#include <array>

namespace shoal::runtime {
namespace {

/// The names of a launcher's variables. Only the first two must be set.
struct Launcher {
  const char *size, *rank, *localRank, *localSize, *machines;
  std::array<const char *, 3> job;
};

/// The first ones may run inside the later ones. SLURM_NTASKS would not do, as
/// a batch script has it too.
constexpr Launcher launchers[] = {
    {"WORLD_SIZE",
     "RANK",
     "LOCAL_RANK",
     "LOCAL_WORLD_SIZE",
     "GROUP_WORLD_SIZE",
     {"TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_PORT"}},
    {"OMPI_COMM_WORLD_SIZE",
     "OMPI_COMM_WORLD_RANK",
     "OMPI_COMM_WORLD_LOCAL_RANK",
     "OMPI_COMM_WORLD_LOCAL_SIZE",
     nullptr,
     {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"}},
    {"PMI_SIZE", "PMI_RANK", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", nullptr, {}},
    {"SLURM_STEP_NUM_TASKS",
     "SLURM_PROCID",
     "SLURM_LOCALID",
     nullptr,
     "SLURM_STEP_NUM_NODES",
     {"SLURM_JOB_ID", "SLURM_STEP_ID"}},
};

bool isSet(const char *name) { return name && !readVariable(name).empty(); }

int64_t readNumber(const char *name, int64_t low, int64_t high) {
  try {
    return parseInteger(readVariable(name), low, high);
  } catch (const Error &error) {
    fail("the launcher's variable ", name, ": ", error.what());
  }
}

/// A size and a rank alone may be meant for another part of the job, so they
/// come last.
const Launcher *findLauncher() {
  for (const char *Launcher::*needed : {&Launcher::localRank, &Launcher::rank})
    for (const Launcher &launcher : launchers)
      if (isSet(launcher.size) && isSet(launcher.*needed))
        return &launcher;
  return nullptr;
}

/// A script often passes on only some of an outer launcher's variables.
std::optional<bool> isOnOneMachine(int64_t size) {
  for (const Launcher &launcher : launchers) {
    if (readVariable(launcher.size) != concat(size))
      continue;
    if (isSet(launcher.localSize))
      return readNumber(launcher.localSize, 1, size) == size;
    if (isSet(launcher.machines))
      return readNumber(launcher.machines, 1, size) == 1;
  }
  return std::nullopt;
}

} // namespace

std::optional<Launch> findLaunch() {
  const Launcher *launcher = findLauncher();
  int64_t size = launcher ? readNumber(launcher->size, 1, maxReplicas) : 1;
  if (size == 1)
    return std::nullopt;
  Launch launch{readNumber(launcher->rank, 0, size - 1), size, std::nullopt,
                isOnOneMachine(size)};
  if (isSet(launcher->localRank))
    launch.localRank = readNumber(launcher->localRank, 0, size - 1);
  for (const char *name : launcher->job)
    if (isSet(name))
      launch.job += readVariable(name) + "/";
  launch.startsMpi = launcher != &launchers[0];
  // torchrun itself listens on the port that it names.
  if (launch.onOneMachine != true && isSet("MASTER_ADDR") &&
      isSet("MASTER_PORT"))
    launch.address = concat(readVariable("MASTER_ADDR"), ":",
                            readNumber("MASTER_PORT", 1, 65534) + 1);
  return launch;
}

} // namespace shoal::runtime
