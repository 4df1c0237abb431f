/// \file
/// What a caller asks of a session, and so of its back end.

#ifndef SHOAL_RUNTIME_DEVICE_JOB_H
#define SHOAL_RUNTIME_DEVICE_JOB_H

#include "shoal/Runtime/Buffer.h"
#include "shoal/Runtime/External.h"
#include "shoal/Runtime/Image/LoadedCode.h"

#include <atomic>
#include <chrono>
#include <functional>
#include <map>
#include <span>

namespace shoal::runtime {

class Processes;

struct SessionOptions {
  /// The run fails once a replica has gone this long without finishing a call
  /// or a step.
  std::chrono::duration<double> timeout{600};
  /// The GPUs to use, in the order of the replicas. None stands for 0, 1, ...
  std::vector<int> devices = {};
  /// Where to find the functions that the program gives no body: first by name
  /// in `functions`, and then in these shared libraries, in order.
  std::map<std::string, ShoalExternal> functions = {};
  std::vector<std::string> libraries = {};
  /// Set by `run` when a launcher has spread the replicas over processes. A
  /// session on MPI finds them by itself.
  Processes *processes = nullptr;
  /// The file for a timeline. With one, the session measures its steps.
  std::string trace = {};
  /// The threads of each replica on the CPU. 0 stands for its share of the
  /// cores that this process may use.
  int64_t threads = 0;
};

/// Returns where each of this process's replicas keeps its memory on a back
/// end. Fails if the back end is missing, or has too few devices.
std::vector<Place> placeReplicas(const std::string &backend, int64_t replicas,
                                 const SessionOptions &options = {});

/// A copy between a GPU and pinned host memory.
struct Transfer {
  void *device;
  void *host;
  int64_t bytes;
};

/// An argument whose value is not a result of an earlier job.
struct NewArgument {
  int64_t argument;
  /// What `digestBytes` gives for this process's value. Without it the session
  /// reads the job's buffer, so one that is sharded is not compared.
  std::optional<uint64_t> digest = {};
};

/// Some steps to take, and the memory to take them on.
struct Job {
  int64_t steps = 1;
  /// For each of this process's replicas, the address of each buffer of the
  /// signature, in that replica's place. On GPUs a job is quickest to start if
  /// one of the last few had the same addresses.
  std::span<const std::vector<void *>> buffers;
  /// For each replica on a GPU, the copies to make before and after each step.
  /// Either may be empty.
  std::span<const std::vector<Transfer>> uploads, downloads;
  /// If set, these run on each replica's own thread around each of its steps,
  /// and may throw an `Error`. A GPU meanwhile works on the neighbouring step,
  /// so they may touch only the host side of the uploads and the downloads.
  std::function<void(int64_t replica, int64_t step)> beforeStep, afterStep;
  /// If set, this is asked several times a second on the calling thread, and
  /// makes the run fail, in the middle of a step, by returning true.
  std::function<bool()> interrupted;
  /// Once this is true in any process, the job ends with every replica after
  /// the same step. A signal handler may set it, and it must then stay set.
  const std::atomic<bool> *stop = nullptr;
  /// Before the first step, the job fails if processes that should share one of
  /// these have different values of it.
  std::span<const NewArgument> newArguments;
  /// For processes: a signal that all are to handle first, or 0. It is replaced
  /// by the highest that any has, and unless that is 0 the job takes no step.
  int *signal = nullptr;
  /// Promises that after a failure the process neither frees the buffers nor
  /// unloads the code, or never calls MPI again. That saves MPI a copy, as it
  /// cannot take a message back.
  bool keepsBuffers = false;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_DEVICE_JOB_H
