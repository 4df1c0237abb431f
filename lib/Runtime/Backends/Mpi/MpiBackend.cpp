/// \file
/// Runs this process's one replica, and moves its calls on while it computes.

#include "Runtime/Backends/Mpi/Pipeline.h"
#include "Runtime/Cpu/CpuDevice.h"
#include "Runtime/Device/Backend.h"
#include "Support/Signals.h"

#include "shoal/Runtime/Error.h"

#include <cstdio>
#include <set>
#include <xmmintrin.h>

namespace shoal::runtime {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

class MpiEndpoint final : public Endpoint {
public:
  MpiEndpoint(World &world, const Manifest &manifest, Monitor &monitor)
      : pipeline(world, manifest), replica(world.rank), monitor(monitor),
        helper(&MpiEndpoint::help, this) {}

  /// Must come before the endpoint is destroyed.
  void stopHelper() {
    halted = true;
    stopping.store(1);
    stopping.wakeAll();
    wakeHelper();
    helper.join();
  }

  int64_t groupSize(int64_t communicator) const override {
    return pipeline.teamOf(communicator).size();
  }
  int64_t launch(std::span<const Call> calls) override;
  void wait(int64_t request) override;
  /// What is in flight stays so, in memory that outlives the session.
  void abandon() noexcept override {
    std::lock_guard lock(mutex);
    halted = true;
  }

  Pipeline pipeline;
  std::optional<Stall> stall;

private:
  void awaitProgress();
  void updateSignalDetails();
  void noteStall();
  void help();
  void wakeHelper() {
    launched.store(1);
    launched.wakeAll();
  }

  int64_t replica;
  Monitor &monitor;
  /// Guards the pipeline. The replica holds it for as long as it waits.
  std::mutex mutex;
  std::atomic<bool> halted = false, parked = false;
  /// Whether there has been a launch since the helper last looked.
  Futex launched{};
  Futex stopping{};
  std::array<char, 512> details{};
  std::thread helper;
};

int64_t MpiEndpoint::launch(std::span<const Call> calls) {
  std::lock_guard lock(mutex);
  if (halted)
    throw Stopped();
  int64_t request = pipeline.add(calls);
  pipeline.advance();
  if (!launched.load() && !launched.exchange(1) && parked)
    wakeHelper();
  return request;
}

void MpiEndpoint::wait(int64_t request) {
  std::lock_guard lock(mutex);
  if (halted)
    throw Stopped();
  try {
    while (!pipeline.hasFinished(request)) {
      awaitProgress();
      monitor.noteProgress(0);
      monitor.check(0);
    }
  } catch (...) {
    noteStall();
    throw;
  }
}

void MpiEndpoint::awaitProgress() {
  // A yield would add a tenth to a call of this length.
  for (Clock::time_point start = Clock::now(); Clock::now() - start < 50us;)
    if (pipeline.advance())
      return;
  struct ClearDetails {
    ~ClearDetails() { signalDetails = nullptr; }
  } clearDetails;
  Clock::time_point nextUpdate = Clock::now() + 20ms;
  auto watch = [&] {
    monitor.check(0);
    if (Clock::now() > nextUpdate) {
      updateSignalDetails();
      nextUpdate = Clock::now() + 200ms;
    }
  };
  // A message moves only while MPI is being called, and shows nothing until it
  // is whole. So there is no sleep for as long as one may take.
  pollUntil([&] { return pipeline.advance(); }, watch, /*spin=*/5ms);
}

void MpiEndpoint::updateSignalDetails() {
  signalDetails = nullptr;
  for (const Piece::Message &message : pipeline.pendingMessages())
    if (!message.finished) {
      std::snprintf(details.data(), details.size(),
                    "\n  replica %ld was waiting in %s at %s for replica %d",
                    replica, nameOf(message.op), message.location,
                    message.peer);
      signalDetails = details.data();
      return;
    }
}

void MpiEndpoint::noteStall() {
  Call call{};
  std::set<int32_t> absent;
  for (const Piece::Message &message : pipeline.pendingMessages())
    if (!message.finished) {
      call.op = message.op;
      call.location = message.location;
      absent.insert(message.peer);
    }
  stall = {call, {absent.begin(), absent.end()}};
}

/// A launch does not wake this thread, which would cost more than a small call.
/// It looks in by itself, more often while it finds work that the replica has
/// left, and parks once there have been no launches for a while.
void MpiEndpoint::help() {
  // It folds too, and must round as a replica does.
  _mm_setcsr(_MM_MASK_MASK);
  constexpr auto shortNap = 50us, busyNap = 1000us, longNap = 16000us;
  constexpr int looksBeforeParking = 40;
  auto nap = busyNap;
  for (int idleLooks = 0; !halted;) {
    bool isIdle = false, isLeft = false, advanced = false;
    if (std::unique_lock lock(mutex, std::try_to_lock); lock && !halted) {
      try {
        isIdle = pipeline.isIdle();
        isLeft = !isIdle;
        advanced = isLeft && pipeline.advance();
      } catch (...) {
        halted = true;
        return monitor.stop(std::current_exception());
      }
    }
    nap =
        advanced ? shortNap : std::min(nap * 5 / 4, isLeft ? busyNap : longNap);
    idleLooks = isIdle && !launched.exchange(0) ? idleLooks + 1 : 0;
    if (idleLooks < looksBeforeParking) {
      if (!advanced)
        stopping.sleepIf(0, nap);
      continue;
    }
    parked = true;
    if (!halted)
      launched.sleepIf(0);
    parked = false;
  }
}

class MpiBackend final : public Backend, public Transport {
public:
  MpiBackend(const Manifest &manifest, Code code, const SessionOptions &options,
             World &world, Monitor &monitor)
      : manifest(manifest),
        devices(createCpuDevices(1, manifest.poolBytes, code, options,
                                 world.cores)),
        own(world, manifest, monitor) {
    own.pipeline.bounceBuffers.pool = std::span(
        static_cast<std::byte *>(devices.front()->pool()), manifest.poolBytes);
  }

  /// One that has failed with messages in flight is never destroyed, since the
  /// host program may yet call MPI, which would then move them.
  static void retire(MpiBackend *backend) {
    backend->own.stopHelper();
    if (backend->own.pipeline.isIdle()) {
      delete backend;
      return;
    }
    static std::atomic<MpiBackend *> failed = nullptr;
    backend->failedBefore = failed.exchange(backend);
  }

  Device &device(int64_t) override { return *devices.front(); }
  Transport &transport() override { return *this; }
  Endpoint &endpoint(int64_t) override { return own; }
  std::optional<Stall> findStall(int64_t) const override { return own.stall; }

  void run(const Job &job, const std::function<void(Round)> &round) override {
    own.pipeline.bounceBuffers.areNeeded = !job.keepsBuffers;
    // Only now is it known that every process has this program.
    own.pipeline.connect(manifest);
    round(Round::Steps);
  }

private:
  Manifest manifest;
  std::vector<std::unique_ptr<Device>> devices;
  MpiEndpoint own;
  MpiBackend *failedBefore = nullptr;
};

const struct MpiPlatform final : Platform {
  std::shared_ptr<Backend> create(const Manifest &manifest, Code code,
                                  std::span<const Place>,
                                  const SessionOptions &options,
                                  Monitor &monitor) const override {
    World &world = World::join(options.timeout);
    return {new MpiBackend(manifest, code, options, world, monitor),
            MpiBackend::retire};
  }

  /// Starts MPI unless the host program has.
  Processes *join(int64_t replicas, Seconds timeout) const override {
    World &world = World::join(timeout);
    if (replicas != 0 && world.size != replicas)
      fail("expected a process for each of ", replicas,
           " replicas, but MPI has ", world.size,
           "; start them with `mpirun -n ", replicas, "` or `srun -n ",
           replicas, "`");
    return &world;
  }
} platform;

} // namespace

SHOAL_REGISTER_BACKEND(
        .name = "mpi",
        .extensions = "int16, bitwise, square_sum, keep_nan, rank_order",
        .processes = ProcessModel::PerReplica, .implementation = &platform)

} // namespace shoal::runtime
