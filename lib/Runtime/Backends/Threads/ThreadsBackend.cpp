/// \file
/// Runs jobs on this process's threads.

#include "Runtime/Device/Backend.h"

namespace shoal::runtime {
namespace {

class ThreadsBackend final : public Backend {
public:
  ThreadsBackend(const Manifest &manifest, int64_t threads, Monitor &monitor)
      : manifest(manifest), monitor(monitor),
        links(createThreadsTransport(manifest, monitor)),
        devices(
            createCpuDevices(manifest.replicas, threads, manifest.poolBytes)) {}

  Device &device(int64_t localId) override { return *devices[localId]; }
  Transport &transport() override { return *links; }

  void run(const Job &, const std::function<void(Round)> &round) override {
    // A stopped run leaves its calls half made.
    if (monitor.isStopped())
      links = createThreadsTransport(manifest, monitor);
    round(Round::Steps);
  }

private:
  Manifest manifest;
  Monitor &monitor;
  std::unique_ptr<Transport> links;
  std::vector<std::unique_ptr<Device>> devices;
};

} // namespace

std::shared_ptr<Backend> createThreadsBackend(const Manifest &manifest,
                                              int64_t threads,
                                              Monitor &monitor) {
  return std::make_shared<ThreadsBackend>(manifest, threads, monitor);
}

} // namespace shoal::runtime
