#include "Bindings.h"

#include "Processes.h"
#include "Runtime/Device/Join.h"
#include "Signals.h"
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

} // namespace shoal::python
