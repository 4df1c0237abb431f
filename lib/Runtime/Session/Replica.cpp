#include "Session/Replica.h"

#include "shoal/Runtime/Error.h"

namespace shoal::runtime {

Replica::Replica(int64_t id, const Manifest &manifest, ShoalEntry entry,
                 std::unique_ptr<Device> device, Monitor &monitor,
                 const Externals &externals)
    : id(id), communicators(std::ssize(manifest.communicators)), entry(entry),
      device(std::move(device)), monitor(monitor), externals(externals) {
  group.reserve(manifest.report.calls.size());
}

void Replica::run(const Job &job, Endpoint &endpoint) noexcept {
  this->endpoint = &endpoint;
  inGroup = false;
  outstanding = 0;
  try {
    device->attach();
    for (int64_t step = 0; step < job.steps; ++step)
      takeStep(job, step);
  } catch (...) {
    giveUp();
  }
  device->detach();
  monitor.retire();
}

void Replica::takeStep(const Job &job, int64_t step) {
  monitor.noteProgress(id);
  monitor.check(id);
  if (job.beforeStep)
    job.beforeStep(id, step);
  int64_t status =
      entry(&functions, this, id, job.buffers[id].data(), device->pool());
  if (status != 0)
    fail("expected replica ", id, "'s step to return 0, but found ", status);
  if (inGroup || outstanding != 0)
    fail("expected replica ", id, " to wait for every call in its step");
  if (job.afterStep)
    job.afterStep(id, step);
}

void Replica::giveUp() noexcept {
  monitor.stop(std::current_exception());
  endpoint->abandon();
}

template <auto Method, typename... Arguments>
int64_t Replica::serve(ShoalReplica *replica, Arguments... arguments) noexcept {
  auto &self = *static_cast<Replica *>(replica);
  try {
    self.monitor.check(self.id);
    return (self.*Method)(arguments...);
  } catch (...) {
    self.giveUp();
    return -1;
  }
}

const ShoalFunctions Replica::functions = {
    .start = serve<&Replica::start>,
    .groupStart = serve<&Replica::groupStart>,
    .groupEnd = serve<&Replica::groupEnd>,
    .wait = serve<&Replica::wait>,
    .matmul = serve<&Replica::matmul>,
    .poll = serve<&Replica::poll>,
    .launch = nullptr,
    .read = nullptr,
    .constants = nullptr,
    .invoke = serve<&Replica::invoke>,
};

int64_t Replica::start(const ShoalCall *fixed, const void *send, void *recv,
                       int64_t peer, int64_t offset) {
  if (fixed->communicator < 0 || fixed->communicator >= communicators)
    fail(fixed->location, ": expected one of the program's ", communicators,
         " communicators, but found number ", fixed->communicator);
  Call call = makeCall(id, endpoint->groupSize(fixed->communicator), *fixed,
                       send, recv, peer, offset);
  if (!inGroup)
    return launch({&call, 1});
  group.push_back(call);
  return 0;
}

int64_t Replica::groupStart() {
  if (inGroup)
    fail("replica ", id, " started a group of calls inside another");
  inGroup = true;
  group.clear();
  return 0;
}

int64_t Replica::groupEnd() {
  if (!inGroup)
    fail("replica ", id, " ended a group of calls that it had not started");
  inGroup = false;
  return launch(group);
}

int64_t Replica::launch(std::span<const Call> calls) {
  int64_t request = endpoint->launch(calls);
  ++outstanding;
  if (!calls.empty())
    monitor.noteProgress(id);
  return request;
}

int64_t Replica::wait(int64_t request) {
  if (request < 0 || outstanding == 0)
    fail("replica ", id, " waited for a request that it does not have");
  endpoint->wait(request);
  --outstanding;
  return 0;
}

int64_t Replica::matmul(const ShoalMatmul *matmul, const void *a, const void *b,
                        void *c) {
  device->matmul(*matmul, a, b, c);
  return 0;
}

int64_t Replica::invoke(int64_t external, void *const *buffers) {
  externals.invoke(external, buffers, id, device->stream());
  return 0;
}

} // namespace shoal::runtime
