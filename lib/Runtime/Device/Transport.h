/// \file
/// How data moves between replicas.

#ifndef SHOAL_RUNTIME_DEVICE_TRANSPORT_H
#define SHOAL_RUNTIME_DEVICE_TRANSPORT_H

#include "Runtime/Device/Call.h"
#include "Runtime/Device/Monitor.h"

#include "shoal/Runtime/Image.h"

#include <memory>
#include <optional>
#include <span>

namespace shoal::runtime {

/// A call that could not go on, and the replicas that it was waiting for.
struct Stall {
  Call call;
  std::vector<int32_t> absent;
  /// A GPU names no replica, and may be held up outside the call. This then
  /// says where else: "in work that was queued before it".
  const char *orElse = nullptr;
};

/// One replica's end of a transport, used from that replica's thread. Calls
/// follow NCCL's rules, so a launch may block until the peers make theirs.
/// Whatever blocks throws `Stopped` once the monitor stops the run.
class Endpoint {
public:
  virtual ~Endpoint() = default;

  /// The number of members in this replica's group of a communicator.
  virtual int64_t groupSize(int64_t communicator) const = 0;
  /// Launches calls together, and returns a request, which is not negative.
  virtual int64_t launch(std::span<const Call> calls) = 0;
  virtual void wait(int64_t request) = 0;
  /// After a stop: returns when no peer can touch this replica's buffers.
  virtual void abandon() noexcept = 0;
};

class Transport {
public:
  virtual ~Transport() = default;

  virtual Endpoint &endpoint(int64_t localId) = 0;
  /// After a stopped run: where a replica was blocked, if it was.
  virtual std::optional<Stall> findStall(int64_t localId) const = 0;
  /// Whether a launch does the work of its calls before it returns.
  virtual bool launchBlocks() const { return false; }
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_DEVICE_TRANSPORT_H
