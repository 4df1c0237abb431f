#include "shoal/Runtime/Session.h"

#include "Runtime/Backends/Mpi/World.h"
#include "Runtime/Device/Gpu.h"
#include "Runtime/Image/VerifyManifest.h"
#include "Runtime/Processes/Join.h"
#include "Runtime/Session/ArgumentCheck.h"
#include "Runtime/Session/Failure.h"
#include "Runtime/Session/Replica.h"
#include "Runtime/Session/ThreadPool.h"
#include "Runtime/Session/Watchdog.h"
#include "Runtime/Trace/Tracer.h"
#include "Support/Cores.h"

#include "shoal/Runtime/Error.h"

#include <numeric>

namespace shoal::runtime {
namespace {

void checkManifest(const Manifest &manifest) {
  if (manifest.replicas < 1 || manifest.replicas > maxReplicas)
    fail("expected 1 to ", maxReplicas, " replicas, but found ",
         manifest.replicas);
  verify(manifest);
}

void checkJob(const Job &job, const Signature &signature,
              std::span<const Place> places) {
  if (job.buffers.size() != places.size())
    fail("expected buffers for ", places.size(),
         " replicas, but found them for ", job.buffers.size());
  size_t onGpus = places.front().isHost() ? 0 : places.size();
  for (size_t count : {job.uploads.size(), job.downloads.size()})
    if (count != 0 && count != onGpus)
      fail("expected transfers for ", onGpus,
           " replicas on GPUs, but found them for ", count);
  for (const std::vector<void *> &buffers : job.buffers)
    if (buffers.size() != signature.bufferBytes.size())
      fail("expected ", signature.bufferBytes.size(),
           " buffers for each replica, but found ", buffers.size());
}

Processes *findProcesses(const std::string &backend, int64_t replicas,
                         const SessionOptions &options) {
  return backend == "mpi" ? &joinMpi(replicas, options.timeout)
                          : options.processes;
}

int64_t countThreads(const Manifest &manifest, Code code,
                     const SessionOptions &options) {
  if (options.threads > 0 || code.mostParts <= 1)
    return std::max<int64_t>(std::min(options.threads, code.mostParts), 1);
  int64_t share = manifest.backend == "mpi"
                      ? World::join(options.timeout).cores
                      : findCores().count() / manifest.replicas;
  return std::clamp<int64_t>(share, 1, code.mostParts);
}

std::shared_ptr<Backend> createBackend(const Manifest &manifest, Code code,
                                       std::span<const Place> places,
                                       const SessionOptions &options,
                                       Monitor &monitor) {
  if (manifest.backend == "nccl") {
    if (options.processes)
      options.processes->agree(describeProgram(code));
    return createNcclBackend(manifest, code, places, options, monitor);
  }
  int64_t threads = countThreads(manifest, code, options);
  if (manifest.backend == "mpi")
    return createMpiBackend(manifest, threads, options.timeout, monitor);
  return createThreadsBackend(manifest, threads, monitor);
}

} // namespace

class Session::Impl {
public:
  Impl(const Manifest &manifest, Code code, const SessionOptions &options)
      : places(placeReplicas(manifest.backend, manifest.replicas, options)),
        processes(findProcesses(manifest.backend, manifest.replicas, options)),
        timeout(options.timeout), claim(describeProgram(code)),
        manifest(manifest), externals(this->manifest.externals, options),
        monitor(std::ssize(places), options.timeout),
        stepLimit(std::ssize(places), monitor, processes),
        threadPool(std::ssize(places),
                   [this](int64_t localId) { takePart(localId); }),
        backend(createBackend(manifest, code, places, options, monitor)),
        watchdog(firstReplica(processes), std::ssize(places), monitor,
                 *backend) {
    if (processes)
      argumentCheck = std::make_unique<ArgumentCheck>(
          this->manifest, *processes, places.front());
    if (!options.trace.empty())
      tracer.emplace(*backend, manifest, std::ssize(places), processes);
    replicas.reserve(places.size());
    for (int64_t localId = 0; localId < std::ssize(places); ++localId)
      replicas.emplace_back(
          firstReplica(processes) + localId, localId, manifest, code.entry,
          tracer ? tracer->device(localId) : backend->device(localId), monitor,
          stepLimit, externals);
  }

  int64_t run(const Job &next) {
    checkJob(next, manifest.signature, places);
    if (running.exchange(true))
      fail("expected an idle session, but found it running another job");
    struct Release {
      std::atomic<bool> &flag;
      ~Release() { flag = false; }
    } release{running};

    job = &next;
    guard(processes, [this] { takeSteps(); }, next.interrupted);
    return stepLimit.taken();
  }

  std::string takeTrace() {
    if (!tracer)
      fail("expected a session that was made to trace");
    return tracer->take();
  }

  const std::vector<Place> places;

private:
  void takeSteps() {
    Vote vote{stepLimit.begin(*job)};
    if (processes) {
      processes->timeout = timeout;
      vote.newArguments = argumentCheck->announce(*job);
      vote.signal = job->signal ? *job->signal : 0;
      std::string own = claim + " for " + std::to_string(job->steps) +
                        (job->steps == 1 ? " step" : " steps");
      vote = job->signal ? processes->propose(own, vote)
                         : processes->agree(own, vote);
      if (job->signal)
        *job->signal = vote.signal;
      if (vote.signal != 0 || vote.steps == 0)
        return;
      argumentCheck->compare(*job, vote.newArguments);
    }
    stepLimit.grant(vote.steps);
    backend->run(*job, [this](Round each) { play(each); });
  }

  void play(Round next) {
    round = next;
    monitor.begin(processes ? interruptedAnywhere : job->interrupted);
    threadPool.start();
    while (!threadPool.join(Monitor::tick))
      monitor.checkInterruption();
    if (!monitor.isStopped())
      return;
    std::vector<int32_t> locals(places.size());
    std::iota(locals.begin(), locals.end(), 0);
    throwFailure(monitor.cause(), backend->transport(), firstReplica(processes),
                 locals, processes);
  }

  void takePart(int64_t localId) {
    watchdog.setBusy(localId, true);
    replicas[localId].run(round, *job,
                          tracer ? tracer->endpoint(localId)
                                 : backend->transport().endpoint(localId));
    watchdog.setBusy(localId, false);
  }

  Processes *processes;
  Seconds timeout;
  std::string claim;
  std::function<bool()> interruptedAnywhere = [this] {
    processes->checkAlive();
    return job->interrupted && job->interrupted();
  };
  Manifest manifest;
  Externals externals;
  std::unique_ptr<ArgumentCheck> argumentCheck;
  Monitor monitor;
  StepLimit stepLimit;
  ThreadPool threadPool;
  std::shared_ptr<Backend> backend;
  Watchdog watchdog;
  std::optional<Tracer> tracer;
  std::vector<Replica> replicas;
  const Job *job = nullptr;
  Round round = Round::Steps;
  std::atomic<bool> running = false;
};

std::vector<Place> placeReplicas(const std::string &backend, int64_t replicas,
                                 const SessionOptions &options) {
  if (backend == "nccl" && options.threads != 0)
    fail("expected no number of threads for a program that runs on GPUs");
  if (backend == "nccl")
    return placeOnGpus(replicas, options);
  if (backend != "threads" && backend != "mpi")
    fail("expected the back end 'threads', 'mpi' or 'nccl', but found '",
         backend, "'");
  if (!options.devices.empty())
    fail("expected no devices for a program that runs on ", backend,
         "; to use GPUs, compile it for the 'nccl' back end");
  return std::vector<Place>(backend == "mpi" ? 1 : replicas);
}

Session::Session(const Manifest &manifest, Code code,
                 const SessionOptions &options) {
  checkManifest(manifest);
  impl = std::make_unique<Impl>(manifest, code, options);
}

Session::~Session() = default;

std::span<const Place> Session::places() const { return impl->places; }

int64_t Session::run(const Job &job) { return impl->run(job); }

std::string Session::takeTrace() { return impl->takeTrace(); }

} // namespace shoal::runtime
