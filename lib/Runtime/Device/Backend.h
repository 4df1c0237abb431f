/// \file
/// A session's devices, and the transport between them.

#ifndef SHOAL_RUNTIME_DEVICE_BACKEND_H
#define SHOAL_RUNTIME_DEVICE_BACKEND_H

#include "Runtime/Device/Device.h"
#include "Runtime/Device/Transport.h"

namespace shoal::runtime {

/// What all of a process's replicas do at once, each on its thread.
enum class Round {
  Record, ///< Each records its step, as its `Queue` does that.
  Steps,  ///< Each takes the job's steps.
};

/// A replica's local id is its position among those of this process.
class Backend {
public:
  virtual ~Backend() = default;

  virtual Device &device(int64_t localId) = 0;
  virtual Transport &transport() = 0;
  /// Runs a job by calling `round`, which throws if a replica fails. The next
  /// job must then find the back end in order.
  virtual void run(const Job &job, const std::function<void(Round)> &round) = 0;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_DEVICE_BACKEND_H
