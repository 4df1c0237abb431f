#include "Ranks.h"

#include <sys/wait.h>
#include <thread>

namespace shoal::sim::test {

Rank::Rank(int ordinal, int rank, int ranks, const ncclUniqueId &id,
           bool blocking, std::barrier<> *barrier)
    : Gpu(ordinal), rank(rank), barrier(barrier) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = blocking;
  EXPECT_EQ(ncclCommInitRankConfig(&comm, ranks, id, rank, &config),
            blocking ? ncclSuccess : ncclInProgress);
  ok(settle());
}

Rank::~Rank() {
  ok(cuCtxSynchronize());
  meet();
  if (!comm)
    return;
  ncclResult_t result = ncclCommFinalize(comm);
  ok(result == ncclInProgress ? settle() : result);
  ok(ncclCommDestroy(comm));
}

void Rank::meet() const {
  if (barrier)
    barrier->arrive_and_wait();
}

ncclResult_t Rank::sum(CUdeviceptr buffer, size_t count,
                       ncclComm_t communicator, CUstream on) const {
  return ncclAllReduce(pointer(buffer), pointer(buffer), count, ncclInt32,
                       ncclSum, communicator ? communicator : comm,
                       on ? on : stream);
}

ncclComm_t Rank::duplicate() const {
  ncclComm_t copy = nullptr;
  ok(ncclCommSplit(comm, 0, 0, &copy, nullptr));
  return copy;
}

ncclResult_t Rank::settle() const {
  for (ncclResult_t status;; std::this_thread::yield()) {
    ok(ncclCommGetAsyncError(comm, &status));
    if (status != ncclInProgress)
      return status;
  }
}

void Rank::abort() {
  ok(ncclCommAbort(comm));
  comm = nullptr;
}

ncclUniqueId makeId() {
  ncclUniqueId id;
  ok(ncclGetUniqueId(&id));
  return id;
}

void onThreads(int ranks, const RankProgram &program, bool blocking) {
  ncclUniqueId id = makeId();
  std::barrier<> barrier(ranks);
  std::vector<std::jthread> threads(ranks);
  for (int rank = 0; rank < ranks; ++rank)
    threads[rank] = std::jthread([&, rank] {
      Rank self(rank, rank, ranks, id, blocking, &barrier);
      program(self);
    });
}

std::vector<int> onProcesses(int ranks, const RankProgram &program) {
  ncclUniqueId id = makeId();
  std::vector<int> children(ranks), statuses(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    children[rank] = fork();
    if (children[rank])
      continue;
    runAndExit([&] {
      setVariable("NCCL_HOSTID", std::to_string(rank));
      Rank self(0, rank, ranks, id);
      program(self);
    });
  }
  for (int rank = 0; rank < ranks; ++rank)
    waitpid(children[rank], &statuses[rank], 0);
  return statuses;
}

} // namespace shoal::sim::test
