/// \file
/// Chooses each replica's GPU and how NCCL reaches it, and keeps buffers there.

#include "Runtime/Backends/Cuda/CudaPlatform.h"
#include "Runtime/Backends/Cuda/Context.h"
#include "Runtime/Backends/Cuda/GpuLock.h"
#include "Support/Environment.h"

#include "shoal/Runtime/Error.h"

#include <algorithm>
#include <cstring>

namespace shoal::runtime {

static std::vector<Place> listGpus(const SessionOptions &options) {
  std::vector<Place> places;
  for (int gpu : options.devices) {
    findDevice({gpu});
    if (std::ranges::count(places, Place{gpu}) > 0)
      fail("expected each device once, but found ", gpu,
           " twice; replicas can "
           "share a GPU only as processes, with --share-gpus");
    places.push_back({gpu});
  }
  int count = 0;
  driver().cuDeviceGetCount(&count);
  for (int gpu = 0; options.devices.empty() && gpu < count; ++gpu)
    places.push_back({gpu});
  return places;
}

/// A launcher may show each process only its own GPU, so numbers say nothing.
/// To NCCL, processes with different host ids are on different machines.
static void checkDistinct(Place place, Processes &processes) {
  struct GpuId {
    std::array<char, sizeof(CUuuid)> gpu;
    size_t host;
    bool operator==(const GpuId &) const = default;
  };
  CUuuid uuid;
  driver().cuDeviceGetUuid(&uuid, findDevice(place));
  std::vector<GpuId> ids = processes.allGather(
      GpuId{std::to_array(uuid.bytes),
            std::hash<std::string>()(readVariable("NCCL_HOSTID"))});
  for (auto id = ids.begin(); id != ids.end(); ++id)
    if (auto first = std::find(ids.begin(), id, *id); first != id)
      fail("expected a GPU for each process, but processes ",
           first - ids.begin(), " and ", id - ids.begin(),
           " have the same one; start fewer on each machine, or let them share "
           "it with --share-gpus");
}

std::vector<Place> CudaPlatform::place(int64_t replicas,
                                       const SessionOptions &options) const {
  std::vector<Place> places = listGpus(options);
  if (Processes *processes = options.processes) {
    Place place = places[processes->localRank % places.size()];
    checkDistinct(place, *processes);
    return {place};
  }
  if (!options.devices.empty() && std::ssize(places) != replicas)
    fail("expected a device for each of ", replicas,
         " replicas, but found a "
         "list of ",
         places.size());
  if (std::ssize(places) < replicas)
    fail("expected a GPU for each of ", replicas, " replicas, but found only ",
         places.size(),
         "; use fewer replicas, check CUDA_VISIBLE_DEVICES, or "
         "start a process for each replica on several machines");
  places.resize(replicas);
  return places;
}

void CudaPlatform::prepare(const Launch *launch, bool sharesGpus) const {
  // Left alone, NCCL would listen on a public interface.
  if (!launch || isOnOneMachine(*launch))
    setDefaultVariable("NCCL_SOCKET_IFNAME", "lo");
  if (launch && sharesGpus) {
    // NCCL then takes each process for a machine of its own.
    setVariable("NCCL_HOSTID", concat("shoal-", launch->rank));
    setDefaultVariable("NCCL_NET", "Socket");
  }
}

// Buffers work on the null stream, which no session uses.

/// The memory goes with its context.
static Allocation trackIn(std::unique_ptr<Context> context, void *data,
                          int64_t bytes) {
  return track(data, bytes,
               [owner = GpuLock::makeShared(std::move(context))] {});
}

Allocation CudaPlatform::allocate(int64_t bytes, Place place) const {
  GpuLock lock;
  auto context = std::make_unique<Context>(place);
  Current current(*context);
  void *data = context->allocate(bytes);
  driver().cuMemsetD8Async(onDevice(data), 0, bytes, nullptr);
  driver().cuStreamSynchronize(nullptr);
  return trackIn(std::move(context), data, bytes);
}

Allocation CudaPlatform::allocatePinned(int64_t bytes, Place near) const {
  GpuLock lock;
  auto context = std::make_unique<Context>(near);
  Current current(*context);
  void *data = std::memset(context->allocatePinned(bytes), 0, bytes);
  return trackIn(std::move(context), data, bytes);
}

std::shared_ptr<void> CudaPlatform::adopt(std::shared_ptr<void> owner,
                                          Place place) const {
  GpuLock lock;
  Context context(place);
  Current current(context);
  driver().cuCtxSynchronize();
  // The owner may free the memory, so it too must go between jobs.
  return GpuLock::makeShared(
      std::make_unique<std::shared_ptr<void>>(std::move(owner)));
}

void CudaPlatform::copy(void *to, Place toPlace, const void *from,
                        Place fromPlace, int64_t bytes) const {
  GpuLock lock;
  const Driver &cuda = driver();
  Context context(toPlace.isHost() ? fromPlace : toPlace);
  Current current(context);
  if (toPlace.isHost())
    cuda.cuMemcpyDtoHAsync(to, onDevice(from), bytes, nullptr);
  else if (fromPlace.isHost())
    cuda.cuMemcpyHtoDAsync(onDevice(to), from, bytes, nullptr);
  else if (fromPlace == toPlace)
    cuda.cuMemcpyDtoDAsync(onDevice(to), onDevice(from), bytes, nullptr);
  else
    cuda.cuMemcpyPeer(onDevice(to), context.handle, onDevice(from),
                      Context(fromPlace).handle, bytes);
  cuda.cuStreamSynchronize(nullptr);
}

} // namespace shoal::runtime
