#include "Runtime/Backends/Cuda/NcclTransport.h"

#include "Runtime/Backends/Cuda/GpuLock.h"
#include "Runtime/Processes/Processes.h"

#include "shoal/Runtime/Error.h"

#include <future>

namespace shoal::runtime {

using Clock = std::chrono::steady_clock;
using Member = NcclEndpoint::Member;

template <typename Visit>
void NcclTransport::forEachMember(const Visit &visit) {
  for (NcclEndpoint &endpoint : endpoints) {
    Current current(endpoint.device.context);
    for (Member &member : endpoint.members)
      if (member.handle)
        visit(member);
  }
}

void NcclTransport::awaitReady(Seconds limit) {
  Clock::time_point start = Clock::now();
  auto watch = [&] {
    if (processes && !connected)
      processes->checkAlive();
    if (Clock::now() - start > limit)
      fail("timed out: NCCL did not connect the replicas in ", limit.count(),
           " s; NCCL_DEBUG=INFO shows how far it came");
  };
  forEachMember([&](Member &member) {
    pollUntil([&] { return api.isReady(member.handle); }, watch);
  });
}

/// Each group is an NCCL communicator, whose first member makes its id.
void NcclTransport::join(const Groups &groups) {
  int64_t first = firstReplica(processes);
  auto findLocal = [&](int64_t replica) {
    int64_t localId = replica - first;
    return localId >= 0 && localId < std::ssize(endpoints) ? &endpoints[localId]
                                                           : nullptr;
  };

  std::vector<ncclUniqueId> ids(groups.size());
  ncclUniqueId own{};
  for (size_t i = 0; i < groups.size(); ++i)
    if (NcclEndpoint *leader = findLocal(groups[i].front())) {
      Current current(leader->device.context);
      api.ncclGetUniqueId(&own);
      ids[i] = own;
    }
  if (processes) {
    std::vector<ncclUniqueId> all = processes->allGather(own);
    for (size_t i = 0; i < groups.size(); ++i)
      ids[i] = all[groups[i].front()];
  }

  api.group([&] {
    for (size_t i = 0; i < groups.size(); ++i)
      for (int rank = 0, size = groups[i].size(); rank < size; ++rank)
        if (NcclEndpoint *endpoint = findLocal(groups[i][rank])) {
          Current current(endpoint->device.context);
          Member &member = endpoint->members.emplace_back(Member{rank, size});
          ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
          config.blocking = 0;
          api.ncclCommInitRankConfig(&member.handle, size, ids[i], rank,
                                     &config);
        }
  });
  awaitReady(timeout);
}

void NcclTransport::connect(const Manifest &manifest,
                            const std::vector<bool> &registersPool) {
  for (NcclEndpoint &endpoint : endpoints) {
    endpoint.members.clear();
    // NCCL may write a handle later, so it must not move.
    endpoint.members.reserve(manifest.communicators.size());
  }
  for (size_t i = 0; i < manifest.communicators.size(); ++i) {
    join(manifest.communicators[i]);
    if (!registersPool[i] || manifest.poolBytes == 0)
      continue;
    for (NcclEndpoint &endpoint : endpoints) {
      Current current(endpoint.device.context);
      Member &member = endpoint.members[i];
      api.ncclCommRegister(member.handle, endpoint.device.pool(),
                           manifest.poolBytes, &member.registration);
    }
  }
  connected = true;
}

void NcclTransport::disconnect() noexcept {
  if (!connected)
    return;
  try {
    // NCCL waits for every graph that holds a communicator.
    for (NcclEndpoint &endpoint : endpoints)
      endpoint.device.dropGraphs();
    forEachMember([&](Member &member) {
      if (member.registration)
        api.ncclCommDeregister(member.handle, member.registration);
    });
    api.group([&] {
      forEachMember(
          [&](Member &member) { api.ncclCommFinalize(member.handle); });
    });
    awaitReady(patience());
    forEachMember([&](Member &member) {
      api.ncclCommDestroy(std::exchange(member.handle, nullptr));
    });
    connected = false;
  } catch (const std::exception &) {
    // All results are in, so nothing is lost.
    abort();
  }
}

void NcclTransport::abort() noexcept {
  connected = false;
  for (NcclEndpoint &endpoint : endpoints)
    endpoint.device.dropGraphs();
  std::vector<ncclComm_t> handles;
  forEachMember([&](Member &member) {
    handles.push_back(std::exchange(member.handle, nullptr));
  });

  // An abort waits for its communicator's launches. One group frees those that
  // stand behind another communicator's. Those behind a kernel that does not
  // end never go, so the abort runs on a thread that can be left behind.
  Clock::time_point start = Clock::now();
  try {
    std::packaged_task task([&api = api, handles] {
      api.ncclGroupStart.unchecked();
      for (ncclComm_t handle : handles)
        api.ncclCommAbort.unchecked(handle);
      api.ncclGroupEnd.unchecked();
    });
    std::future<void> aborted = task.get_future();
    std::thread(std::move(task)).detach();
    auto watch = [&] {
      if (Clock::now() - start > patience())
        throw Stopped();
    };
    if (aborted.wait_for(patience()) != std::future_status::ready)
      throw Stopped();
    for (NcclEndpoint &endpoint : endpoints)
      pollUntil([&] { return endpoint.device.isIdle(); }, watch);
  } catch (const std::exception &) {
    GpuLock::poison();
  }
}

} // namespace shoal::runtime
