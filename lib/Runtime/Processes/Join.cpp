#include "Runtime/Processes/Join.h"

#include "Runtime/Backends/Mpi/World.h"
#include "Runtime/Processes/Rendezvous.h"
#include "Support/Environment.h"

#include "shoal/Runtime/Error.h"

#include <unistd.h>

namespace shoal::runtime {

Processes &joinMpi(int64_t replicas, Seconds timeout) {
  Processes &world = World::join(timeout);
  if (world.size != replicas)
    fail("expected a process for each of ", replicas, " replicas, but MPI has ",
         world.size, "; start them with `mpirun -n ", replicas,
         "` or `srun -n ", replicas, "`");
  return world;
}

void keepNcclOnLoopback() { setDefaultVariable("NCCL_SOCKET_IFNAME", "lo"); }

Processes &joinLaunch(const Launch &launch, Seconds timeout) {
  if (isOnOneMachine(launch))
    keepNcclOnLoopback();
  if (launch.onOneMachine == false && launch.address.empty() &&
      launch.startsMpi) {
    try {
      return joinMpi(launch.size, timeout);
    } catch (const Error &error) {
      fail(error.what(), "; or do without MPI, and give --rendezvous "
                         "HOST:PORT, with the host of process 0");
    }
  }
  static Processes &star = [&]() -> Processes & {
    Processes &met = *meet(launch, timeout).release();
    leaveAtExit(met);
    return met;
  }();
  return star;
}

std::string describeProgram(Code code) {
  return concat("runs the program ", std::hex, code.fingerprint);
}

void leaveAtExit(Processes &processes, std::function<void()> after) {
  struct Exit {
    Processes &processes;
    std::function<void()> after;
    pid_t owner;
  };
  on_exit(
      [](int status, void *argument) {
        const Exit &exit = *static_cast<Exit *>(argument);
        // The child of a fork is no part of the job.
        if (getpid() == exit.owner && exit.processes.leave(status) &&
            exit.after)
          exit.after();
      },
      new Exit{processes, std::move(after), getpid()});
}

} // namespace shoal::runtime
