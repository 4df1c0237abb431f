#include "shoal/Runtime/Session.h"

#include "Gpu.h"
#include "Image/VerifyManifest.h"
#include "Session/Crew.h"
#include "Session/Failure.h"
#include "Session/Replica.h"

#include "shoal/Runtime/Error.h"

namespace shoal::runtime {
namespace {

void checkManifest(const Manifest &manifest) {
  if (manifest.replicas < 1 || manifest.replicas > maxReplicas)
    fail("expected 1 to ", maxReplicas, " replicas, but found ",
         manifest.replicas);
  verify(manifest);
}

void checkJob(const Job &job, const Manifest &manifest) {
  if (std::ssize(job.buffers) != manifest.replicas)
    fail("expected buffers for ", manifest.replicas,
         " replicas, but found them for ", job.buffers.size());
  for (const std::vector<void *> &buffers : job.buffers)
    if (buffers.size() != manifest.signature.bufferBytes.size())
      fail("expected ", manifest.signature.bufferBytes.size(),
           " buffers for each replica, but found ", buffers.size());
}

} // namespace

class Session::Impl {
public:
  Impl(const Manifest &manifest, ShoalEntry entry,
       const SessionOptions &options)
      : monitor(manifest.replicas, options.timeout),
        crew(manifest.replicas,
             [this](int64_t id) {
               replicas[id].run(*job, transport->endpoint(id));
             }),
        manifest(manifest), externals(this->manifest.externals, options),
        transport(createThreadsTransport(manifest, monitor)) {
    replicas.reserve(manifest.replicas);
    for (auto &device : createCpuDevices(manifest.replicas, manifest.poolBytes))
      replicas.emplace_back(std::ssize(replicas), manifest, entry,
                            std::move(device), monitor, externals);
  }

  std::vector<Place> places;

  void run(const Job &next) {
    checkJob(next, manifest);
    if (running.exchange(true))
      fail("expected an idle session, but found it running another job");
    struct Release {
      std::atomic<bool> &flag;
      ~Release() { flag = false; }
    } release{running};

    // A stopped run leaves its calls half made.
    if (monitor.isStopped())
      transport = createThreadsTransport(manifest, monitor);
    job = &next;
    monitor.begin(next.interrupted);
    crew.start();
    while (!crew.join(Monitor::tick))
      monitor.checkInterruption();
    if (monitor.isStopped())
      throwFailure(monitor.cause(), *transport, manifest.replicas);
  }

private:
  Monitor monitor;
  Crew crew;
  Manifest manifest;
  Externals externals;
  std::unique_ptr<Transport> transport;
  std::vector<Replica> replicas;
  const Job *job = nullptr;
  std::atomic<bool> running = false;
};

std::vector<Place> placeReplicas(const std::string &backend, int64_t replicas,
                                 const SessionOptions &options) {
  if (backend == "nccl")
    return placeOnGpus(replicas, options);
  if (backend != "threads")
    fail("expected the back end 'threads' or 'nccl', but found '", backend,
         "'");
  if (!options.devices.empty())
    fail("expected no devices for a program that runs on threads; to use GPUs, "
         "compile it for the 'nccl' back end");
  return std::vector<Place>(replicas);
}

Session::Session(const Manifest &manifest, Code code,
                 const SessionOptions &options) {
  checkManifest(manifest);
  std::vector<Place> places =
      placeReplicas(manifest.backend, manifest.replicas, options);
  impl = std::make_unique<Impl>(manifest, code.entry, options);
  impl->places = std::move(places);
}

Session::~Session() = default;

std::span<const Place> Session::places() const { return impl->places; }

void Session::run(const Job &job) { impl->run(job); }

} // namespace shoal::runtime
