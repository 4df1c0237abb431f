/// \file
/// Runs a function on a session's replicas, in place of generated code.

#ifndef SHOAL_TEST_RUNTIME_RIG_H
#define SHOAL_TEST_RUNTIME_RIG_H

#include "Errors.h"
#include "shoal/Runtime/Session.h"

#include <gmock/gmock.h>
#include <numeric>
#include <thread>

namespace shoal::runtime {

/// What an entry function is given.
struct Step {
  const ShoalFunctions &functions;
  ShoalReplica *replica;
  int64_t id;
  void *pool;

  int64_t start(const ShoalCall &call, const void *send, void *recv,
                int64_t peer = 0, int64_t offset = 0) const {
    return functions.start(replica, &call, send, recv, peer, offset);
  }
  int64_t wait(int64_t request) const {
    return functions.wait(replica, request);
  }
  int64_t groupStart() const { return functions.groupStart(replica); }
  int64_t groupEnd() const { return functions.groupEnd(replica); }
  int64_t poll() const { return functions.poll(replica); }

  /// Starts a call, waits for it, and returns whether that worked.
  bool call(const ShoalCall &call, const void *send, void *recv,
            int64_t peer = 0, int64_t offset = 0) const {
    return wait(start(call, send, recv, peer, offset)) >= 0;
  }
};

/// A call on `count` i64 elements, of the first communicator.
inline ShoalCall callOf(ShoalOp op, int64_t count = 1,
                        const char *location = "test.mlir:1:1") {
  return {op, ShoalI64, ShoalSum, 0, count, {}, {}, location};
}

inline Groups oneGroup(int64_t replicas) {
  std::vector<int32_t> members(replicas);
  std::iota(members.begin(), members.end(), 0);
  return {members};
}

inline void sleepMs(double milliseconds) {
  std::this_thread::sleep_for(
      std::chrono::duration<double, std::milli>(milliseconds));
}

class Rig {
public:
  using Body = std::function<void(const Step &)>;

  /// A manifest whose one communicator holds all the replicas.
  static Manifest manifestOf(int64_t replicas) {
    Manifest manifest;
    manifest.replicas = replicas;
    manifest.communicators = {oneGroup(replicas)};
    manifest.signature.bufferBytes = {sizeof(Body)};
    return manifest;
  }

  explicit Rig(const Manifest &manifest, double timeout = 600)
      : buffers(manifest.replicas, {&body}),
        session(manifest, {enter}, {std::chrono::duration<double>(timeout)}) {
    job.buffers = buffers;
  }
  explicit Rig(int64_t replicas, double timeout = 600)
      : Rig(manifestOf(replicas), timeout) {}

  void run(Body step) {
    body = std::move(step);
    taken = session.run(job);
  }
  std::string failureOf(const Body &step) {
    return messageOf([&] { run(step); });
  }

  Job job;
  /// The steps of the last run.
  int64_t taken = 0;

private:
  static int64_t enter(const ShoalFunctions *functions, ShoalReplica *replica,
                       int64_t id, void *const *buffers, void *pool) {
    (*static_cast<Body *>(buffers[0]))({*functions, replica, id, pool});
    return 0;
  }

  Body body;
  std::vector<std::vector<void *>> buffers;
  Session session;
};

} // namespace shoal::runtime

#endif // SHOAL_TEST_RUNTIME_RIG_H
