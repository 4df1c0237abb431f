#include "Runner/JoinJob.h"

#include "Processes/Environment.h"
#include "Processes/Rendezvous.h"

#include "shoal/Runtime/Error.h"

namespace shoal::runtime {

/// Covers all that decides what the processes send each other.
static size_t fingerprint(const Manifest &manifest, const RunOptions &options) {
  std::string text =
      concat(toJson(manifest.report), options.steps, "/", options.benchmark);
  for (const Tensor &result : manifest.signature.results) {
    text += concat("/", result.type->name, result.stream);
    for (int64_t size : result.shape)
      text += concat("x", size);
  }
  return std::hash<std::string>()(text);
}

std::unique_ptr<Processes> joinJob(const Manifest &manifest,
                                   const RunOptions &options) {
  bool usesNccl = manifest.backend == "nccl";
  std::optional<Launch> launch = usesNccl ? findLaunch() : std::nullopt;
  // Left alone, NCCL would listen on a public interface.
  if (usesNccl && (!launch || launch->onOneMachine))
    setDefaultVariable("NCCL_SOCKET_IFNAME", "lo");
  if (!launch) {
    if (options.shareGpus || !options.rendezvous.empty())
      fail(options.shareGpus ? "--share-gpus" : "--rendezvous",
           ": expected a program for the 'nccl' back end, in several processes "
           "that mpirun, srun or torchrun has started");
    return nullptr;
  }

  if (launch->size != manifest.replicas)
    fail("expected a process for each of ", manifest.replicas,
         " replicas, but the launcher started ", launch->size,
         "; start that many, or just one");
  if (options.shareGpus) {
    // NCCL then takes each process for a machine of its own.
    setVariable("NCCL_HOSTID", concat("shoal-", launch->rank));
    setDefaultVariable("NCCL_NET", "Socket");
  }
  if (!options.rendezvous.empty())
    launch->address = options.rendezvous;
  std::unique_ptr<Processes> processes = meet(*launch, options.session.timeout);
  if (!processes->allEqual(fingerprint(manifest, options)))
    fail("expected the same program, --steps and --benchmark in every process, "
         "but they differ");
  return processes;
}

} // namespace shoal::runtime
