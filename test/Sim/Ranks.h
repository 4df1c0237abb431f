#ifndef SHOAL_TEST_SIM_RANKS_H
#define SHOAL_TEST_SIM_RANKS_H

#include "Harness.h"

#include <barrier>
#include <nccl.h>

namespace shoal::sim::test {

/// A GPU with a communicator, which it ends in the right order unless the test
/// has set it to null.
struct Rank : Gpu {
  Rank(int ordinal, int rank, int ranks, const ncclUniqueId &id,
       bool blocking = true, std::barrier<> *barrier = nullptr);
  ~Rank();

  /// Waits on the host for the other threads.
  void meet() const;
  /// Uploads this rank's values, and waits until all ranks have allocated.
  template <typename T>
  CUdeviceptr prepare(const std::vector<T> &values) {
    CUdeviceptr address = upload(values);
    meet();
    return address;
  }
  /// Sums 32-bit integers in place, by default on `comm` and `stream`.
  ncclResult_t sum(CUdeviceptr buffer, size_t count = 1,
                   ncclComm_t communicator = nullptr,
                   CUstream on = nullptr) const;
  /// A second communicator of the same ranks.
  ncclComm_t duplicate() const;
  /// Polls until `comm` has no call in progress.
  ncclResult_t settle() const;
  void abort();

  int rank;
  ncclComm_t comm = nullptr;
  std::barrier<> *barrier;
};

using RankProgram = std::function<void(Rank &)>;

ncclUniqueId makeId();
void onThreads(int ranks, const RankProgram &program, bool blocking = true);
/// Runs each rank in a process of its own on GPU 0, as a host of its own. Gives
/// the statuses from `waitpid`.
std::vector<int> onProcesses(int ranks, const RankProgram &program);

} // namespace shoal::sim::test

#endif
