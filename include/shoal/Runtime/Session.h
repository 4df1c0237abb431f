/// \file
/// A compiled program, loaded and ready to take steps.

#ifndef SHOAL_RUNTIME_SESSION_H
#define SHOAL_RUNTIME_SESSION_H

#include "shoal/Runtime/Abi.h"
#include "shoal/Runtime/Buffer.h"
#include "shoal/Runtime/External.h"
#include "shoal/Runtime/Image.h"

#include <atomic>
#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <span>

namespace shoal::runtime {

class Processes;

/// What an image exports.
struct Code {
  ShoalEntry entry = nullptr;
  /// Null unless the code is for GPUs.
  const ShoalGpuCode *gpu = nullptr;
  /// A hash of the whole image, which the processes of a job compare.
  uint64_t fingerprint = 0;
  /// The most threads that a replica on the CPU can keep busy.
  int64_t mostParts = INT64_MAX;
};

/// An image's code, mapped into this process.
class LoadedCode {
public:
  /// Fails if this processor lacks a feature that the code needs.
  explicit LoadedCode(const Image &image);
  LoadedCode(const LoadedCode &) = delete;
  LoadedCode &operator=(const LoadedCode &) = delete;
  ~LoadedCode();

  Code get() const { return code; }

private:
  int file = -1;
  void *library = nullptr;
  Code code;
};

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
struct Arrival {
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
  std::span<const Arrival> arrivals;
  /// For processes: a signal that all are to handle first, or 0. It is replaced
  /// by the highest that any has, and unless that is 0 the job takes no step.
  int *signal = nullptr;
  /// Promises that after a failure the process neither frees the buffers nor
  /// unloads the code, or never calls MPI again. That saves MPI a copy, as it
  /// cannot take a message back.
  bool keepsBuffers = false;
};

/// Owns the replicas' threads, pools and communicators. Arguments and results
/// live in the caller's buffers.
class Session {
public:
  /// The code must stay loaded for as long as the session lives.
  Session(const Manifest &manifest, Code code,
          const SessionOptions &options = {});
  ~Session();

  /// What `placeReplicas` gave.
  std::span<const Place> places() const;

  /// Returns the number of steps, which `stop` or `signal` may cut short, when
  /// every replica has taken them and its device has finished. If one fails,
  /// all stop and this throws the first cause; the session can then run another
  /// job, unless its replicas are processes. Jobs on GPUs run one at a time,
  /// and so do those on MPI.
  int64_t run(const Job &job);

  /// For a session that has a `trace`: returns that file's text, for the steps
  /// since the last call. Every process must call it, and the first gets it.
  std::string takeTrace();

private:
  class Impl;
  std::unique_ptr<Impl> impl;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_SESSION_H
