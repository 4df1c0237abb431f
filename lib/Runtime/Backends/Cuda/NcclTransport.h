/// \file
/// Makes and ends the communicators of this process's replicas.

#ifndef SHOAL_RUNTIME_BACKENDS_CUDA_NCCLTRANSPORT_H
#define SHOAL_RUNTIME_BACKENDS_CUDA_NCCLTRANSPORT_H

#include "Runtime/Backends/Cuda/NcclEndpoint.h"

#include <deque>

namespace shoal::runtime {

/// The communicators do not block, so that no call can hang beyond the reach of
/// the timeout. One thread makes and ends them all, while no replica runs.
class NcclTransport final : public Transport {
public:
  explicit NcclTransport(const SessionOptions &options)
      : timeout(options.timeout), processes(options.processes) {}

  /// Adds the next of this process's replicas.
  void add(CudaDevice &device) { endpoints.emplace_back(device); }

  /// Every process must call this. If it fails, `abort` must follow.
  void connect(const Manifest &manifest,
               const std::vector<bool> &registersPool);
  bool isConnected() const { return connected; }
  /// Ends the communicators in good order, or else aborts them.
  void disconnect() noexcept;
  /// Ends them whatever they are doing, and waits for the GPUs to fall idle.
  void abort() noexcept;

  NcclEndpoint &endpoint(int64_t localId) override {
    return endpoints[localId];
  }
  std::optional<Stall> findStall(int64_t localId) const override {
    return endpoints[localId].findStall();
  }

private:
  void join(const Groups &groups);
  void awaitReady(Seconds limit);
  /// Calls `visit` on each member that has a handle, with its context current.
  template <typename Visit>
  void forEachMember(const Visit &visit);
  /// How long the end of the communicators may take.
  Seconds patience() const { return std::min(timeout, Seconds(30)); }

  const Nccl &api = nccl();
  Seconds timeout;
  Processes *processes;
  std::deque<NcclEndpoint> endpoints;
  bool connected = false;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_BACKENDS_CUDA_NCCLTRANSPORT_H
