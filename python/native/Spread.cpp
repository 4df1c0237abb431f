#include "Bindings.h"

#include "Runtime/Device/Join.h"
#include "Signals.h"
#include "Spread.h"
#include "shoal/Runtime/Error.h"

namespace shoal::python {

using namespace runtime;

/// Those that were last found. A launcher starts only one set, so any that
/// connect them will do.
static std::atomic<Processes *> joined = nullptr;

Processes *findProcesses(const std::string &backend, int64_t replicas,
                         Seconds timeout) {
  if (Processes *own = joinBackend(backend, replicas, timeout))
    return joined = own;
  if (findBackend(backend).processes == ProcessModel::Single)
    return nullptr;
  static const std::optional<Launch> launch = findLaunch();
  if (!launch || launch->size != replicas)
    return nullptr;
  static Processes &launched = joinLaunch(backend, *launch, timeout);
  return joined = &launched;
}

std::pair<int64_t, int64_t> countProcesses(const std::string &backend) {
  ProcessModel model = findBackend(backend).processes;
  if (model == ProcessModel::Single)
    fail("expected the back end ", nameBackends([](const BackendInfo &each) {
           return each.processes != ProcessModel::Single;
         }),
         ", but got '", backend, "'");
  if (model == ProcessModel::PerReplica) {
    const Processes &all = *joinBackend(backend, 0, SessionOptions().timeout);
    return {all.rank, all.size};
  }
  std::optional<Launch> launch = findLaunch();
  return {launch ? launch->rank : 0, launch ? launch->size : 1};
}

Devices toDevices(std::span<const Place> places, const Processes *processes) {
  Devices devices(processes ? processes->size : places.size(), elsewhere);
  std::ranges::transform(places, devices.begin() + firstReplica(processes),
                         &Place::gpu);
  return devices;
}

bool isSpread(const Devices &devices) {
  return std::ranges::count(devices, elsewhere) > 0;
}

int64_t ownReplica(const Devices &devices) {
  return std::ranges::max_element(devices) - devices.begin();
}

static Processes &joinedProcesses() {
  if (!joined)
    fail("expected a job of several processes, but this one is alone");
  return *joined;
}

bool tryTogether(std::string_view claim,
                 const std::function<void(Processes &)> &work) {
  Processes &processes = joinedProcesses();
  return poolSignals([&](int &signal) {
    processes.guard(
        [&] {
          signal = processes.propose(claim, {.signal = signal}).signal;
          if (signal == 0)
            work(processes);
        },
        signalRaises);
  });
}

void together(std::string_view claim,
              const std::function<void(Processes &)> &work) {
  while (!tryTogether(claim, work)) {
    nb::gil_scoped_acquire lock;
    runHandlers();
  }
}

void abandonJob(std::string_view cause) {
  joinedProcesses().guard([&] { fail(cause); });
}

void relay(Processes &processes, Memory &source, int64_t from,
           int64_t sourceOffset, Memory &target, int64_t to, int64_t offset,
           int64_t bytes) {
  int64_t own = processes.rank;
  if (from == to && own == to)
    target[to].copyFrom(offset, source[from], sourceOffset, bytes);
  if (from == to || (own != 0 && own != from && own != to))
    return;
  // Only process 0 is connected to all.
  std::vector<std::byte> staged(bytes);
  if (own == from)
    source[from].download(sourceOffset, staged.data(), bytes);
  else
    processes.receive(own == 0 ? from : 0, staged);
  if (own == to)
    target[to].upload(offset, staged.data(), bytes);
  else
    processes.send(own == 0 ? to : 0, staged);
}

} // namespace shoal::python
