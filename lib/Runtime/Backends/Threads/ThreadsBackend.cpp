/// \file
/// Runs jobs on this process's threads.

#include "Runtime/Backends/Threads/ThreadsTransport.h"
#include "Runtime/Cpu/CpuDevice.h"
#include "Runtime/Device/Backend.h"

namespace shoal::runtime {
namespace {

class ThreadsBackend final : public Backend {
public:
  ThreadsBackend(const Manifest &manifest, Code code,
                 const SessionOptions &options, Monitor &monitor)
      : manifest(manifest), monitor(monitor),
        links(createThreadsTransport(manifest, monitor)),
        devices(createCpuDevices(manifest.replicas, manifest.poolBytes, code,
                                 options)) {}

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

const struct ThreadsPlatform final : Platform {
  std::shared_ptr<Backend> create(const Manifest &manifest, Code code,
                                  std::span<const Place>,
                                  const SessionOptions &options,
                                  Monitor &monitor) const override {
    return std::make_shared<ThreadsBackend>(manifest, code, options, monitor);
  }
} platform;

} // namespace

SHOAL_REGISTER_BACKEND(
        .name = "threads",
        .extensions = "int16, bitwise, square_sum, keep_nan, cuts, rank_order",
        .implementation = &platform)

} // namespace shoal::runtime
