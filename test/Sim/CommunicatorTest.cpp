// The life of communicators: making, capturing, failing and ending them.

#include "Ranks.h"

#include <array>
#include <csignal>
#include <thread>

namespace shoal::sim::test {
namespace {

SHOAL_CLEAN_TEST(Communicator, SplitOrdersByKeyAndSkipsNoColor) {
  onThreads(5, [](Rank &r) {
    ncclComm_t child;
    ok(ncclCommSplit(r.comm, r.rank == 4 ? NCCL_SPLIT_NOCOLOR : r.rank % 2,
                     -r.rank, &child, nullptr));
    CUdeviceptr data = r.prepare<int>({r.rank});
    if (r.rank == 4) {
      EXPECT_EQ(child, nullptr);
      return;
    }
    ok(ncclBroadcast(pointer(data), pointer(data), 1, ncclInt32, 0, child,
                     r.stream));
    EXPECT_EQ(r.download<int>(data, 1)[0], 2 + r.rank % 2);
    ok(ncclCommDestroy(child));
  });
}

SHOAL_CLEAN_TEST(Communicator, NonBlockingCallsFinishByPolling) {
  auto program = [](Rank &r) {
    ncclComm_t child;
    EXPECT_EQ(ncclCommSplit(r.comm, 0, 0, &child, nullptr), ncclInProgress);
    ok(r.settle());
    ok(ncclCommDestroy(child));
    CUdeviceptr data = r.prepare<int>({3});
    EXPECT_EQ(r.sum(data), ncclInProgress);
    ok(r.settle());
    EXPECT_EQ(r.download<int>(data, 1)[0], 6);
  };
  onThreads(2, program, /*blocking=*/false);
}

SHOAL_CLEAN_TEST(Communicator, ACallInProgressRefusesTheNext) {
  auto program = [](Rank &r) {
    CUdeviceptr data = r.prepare<int>({3});
    EXPECT_EQ(r.sum(data), ncclInProgress);
    EXPECT_EQ(r.sum(data), ncclInvalidArgument);
    r.abort();
  };
  onThreads(2, program, /*blocking=*/false);
}

/// Makes a communicator on each GPU from this thread.
ncclResult_t initializeAll(std::array<Gpu, 2> &gpus,
                           std::array<ncclComm_t, 2> &comms) {
  ncclUniqueId id = makeId();
  ok(ncclGroupStart());
  for (int rank : {0, 1}) {
    gpus[rank].makeCurrent();
    ok(ncclCommInitRank(&comms[rank], 2, id, rank));
  }
  return ncclGroupEnd();
}

void driveTwoRanks(bool grouped) {
  std::array<Gpu, 2> gpus = {Gpu(0), Gpu(1)};
  std::array<ncclComm_t, 2> comms{};
  std::array<void *, 2> data{};
  ok(initializeAll(gpus, comms));
  for (int rank : {0, 1}) {
    gpus[rank].makeCurrent();
    data[rank] = pointer(gpus[rank].upload<int>({rank + 1}));
  }
  ok(grouped ? ncclGroupStart() : 0);
  for (int rank : {0, 1})
    ok(ncclAllReduce(data[rank], data[rank], 1, ncclInt32, ncclSum, comms[rank],
                     gpus[rank].stream));
  ok(ncclGroupEnd());
  for (int rank : {0, 1}) {
    gpus[rank].makeCurrent();
    EXPECT_EQ(gpus[rank].download<int>(CUdeviceptr(data[rank]), 1)[0], 3);
    ok(ncclCommDestroy(comms[rank]));
  }
}

SHOAL_CLEAN_TEST(Communicator, OneThreadDrivesRanksInAGroup) {
  driveTwoRanks(true);
}

SHOAL_VIOLATION_TEST(Communicator, OneThreadWithoutAGroup, "without a group") {
  driveTwoRanks(false);
}

SHOAL_CLEAN_TEST(Communicator, TwoRanksOnOneGpuAreRefused) {
  std::array<Gpu, 2> gpus = {Gpu(0), Gpu(0)};
  std::array<ncclComm_t, 2> comms{};
  EXPECT_EQ(initializeAll(gpus, comms), ncclInvalidUsage);
  EXPECT_EQ(comms[0], nullptr);
}

SHOAL_CLEAN_TEST(Communicator, AFailedCallDiscardsItsGroup) {
  onThreads(2, [](Rank &r) {
    CUdeviceptr data = r.prepare<int>({3});
    ok(ncclGroupStart());
    ok(r.sum(data));
    EXPECT_EQ(ncclSend(pointer(data), 1, ncclInt32, 2, r.comm, r.stream),
              ncclInvalidArgument);
    EXPECT_EQ(ncclGroupEnd(), ncclInvalidArgument);
    EXPECT_EQ(ncclGroupEnd(), ncclInvalidUsage);
    EXPECT_EQ(ncclSend(pointer(data), 1, ncclInt32, r.rank, r.comm, r.stream),
              ncclInvalidUsage);
    EXPECT_EQ(r.download<int>(data, 1)[0], 3);
  });
}

SHOAL_CLEAN_TEST(Communicator, GraphsReplayCollectivesInRegisteredMemory) {
  onThreads(2, [](Rank &r) {
    void *memory = nullptr, *registration = nullptr;
    ok(ncclMemAlloc(&memory, 4));
    ok(ncclCommRegister(r.comm, memory, 4, &registration));
    r.meet();
    auto data = CUdeviceptr(memory);
    set(data, 1, r.stream);
    CUgraphExec graph = r.capture([&] {
      r.order(r.stream, r.other);
      ok(r.sum(data, 1, r.comm, r.other));
      r.order(r.other, r.stream);
    });
    for (int i = 0; i < 10; ++i)
      ok(cuGraphLaunch(graph, r.stream));
    EXPECT_EQ(r.download<int>(data, 1)[0], 1024);
    ok(cuGraphExecDestroy(graph));
    ok(ncclCommDeregister(r.comm, registration));
    r.meet();
    ok(ncclMemFree(memory));
  });
}

SHOAL_CLEAN_TEST(Communicator, ManyStepsOnAGridAreNoDeadlock) {
  onThreads(8, [](Rank &r) {
    ncclComm_t row, column;
    ok(ncclCommSplit(r.comm, r.rank / 4, 0, &row, nullptr));
    ok(ncclCommSplit(r.comm, r.rank % 4, 0, &column, nullptr));
    CUdeviceptr data = r.prepare<int>({r.rank, 0});
    void *own = pointer(data), *next = pointer(data + 4);
    CUgraphExec graph = r.capture([&] {
      for (ncclComm_t part : {row, column})
        ok(ncclAllReduce(own, own, 1, ncclInt32, ncclMax, part, r.stream));
      ok(ncclGroupStart());
      ok(ncclSend(own, 1, ncclInt32, (r.rank + 1) % 8, r.comm, r.stream));
      ok(ncclRecv(next, 1, ncclInt32, (r.rank + 7) % 8, r.comm, r.stream));
      ok(ncclGroupEnd());
    });
    for (int step = 0; step < 300; ++step)
      ok(cuGraphLaunch(graph, r.stream));
    EXPECT_EQ(r.download<int>(data, 2), (std::vector{7, 7}));
    ok(cuGraphExecDestroy(graph));
    ok(ncclCommDestroy(row));
    ok(ncclCommDestroy(column));
  });
}

ncclResult_t awaitError(const Rank &r) {
  while (r.settle() == ncclSuccess)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return r.settle();
}

SHOAL_CLEAN_TEST(Failure, AStallHoldsAllRanksUntilTheyAbort) {
  setVariable("SHOAL_SIM_INJECT", "stall=ncclAllReduce,gpu=1,nth=2");
  onThreads(3, [](Rank &r) {
    CUdeviceptr data = r.prepare<int>({1});
    ok(r.sum(data));
    EXPECT_EQ(r.download<int>(data, 1)[0], 3);
    ok(r.sum(data));
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    EXPECT_EQ(cuStreamQuery(r.stream), CUDA_ERROR_NOT_READY);
    r.meet();
    r.abort();
  });
}

SHOAL_CLEAN_TEST(Failure, AStalledInitializationCanBeAborted) {
  setVariable("SHOAL_SIM_INJECT", "stall=ncclCommInitRank");
  setVariable("NCCL_COMM_BLOCKING", "0");
  Gpu gpu;
  ncclComm_t comm;
  ncclResult_t status = ncclCommInitRank(&comm, 1, makeId(), 0);
  for (int i = 0; i < 10; ++i)
    ok(ncclCommGetAsyncError(comm, &status));
  EXPECT_EQ(status, ncclInProgress);
  ok(ncclCommAbort(comm));
}

SHOAL_CLEAN_TEST(Failure, AGroupAbortsCommunicatorsThatWaitForEachOther) {
  setVariable("SHOAL_SIM_INJECT", "error=ncclAllReduce,gpu=1,code=3");
  onThreads(2, [](Rank &r) {
    ncclComm_t copy = r.duplicate();
    CUdeviceptr data = r.prepare<int>({1});
    EXPECT_EQ(r.sum(data, 1, copy), r.rank ? ncclInternalError : ncclSuccess);
    ok(r.rank ? 0 : r.sum(data));
    ok(ncclGroupStart());
    r.abort();
    ok(ncclCommAbort(copy));
    ok(ncclGroupEnd());
  });
}

SHOAL_CLEAN_TEST(Failure, AnInjectedErrorIsAsynchronous) {
  setVariable("SHOAL_SIM_INJECT", "async=ncclAllReduce,gpu=0,code=2");
  onThreads(2, [](Rank &r) {
    ok(r.sum(r.prepare<int>({1})));
    EXPECT_EQ(r.rank ? r.settle() : awaitError(r),
              r.rank ? ncclSuccess : ncclSystemError);
    r.abort();
  });
}

SHOAL_CLEAN_TEST(Processes, ShareOneGpuAsDifferentHosts) {
  auto program = [](Rank &r) {
    ncclComm_t copy = r.duplicate();
    CUdeviceptr data = r.prepare(std::vector(100000, r.rank));
    ok(r.sum(data, 100000));
    ok(r.sum(data, 100000, copy));
    EXPECT_EQ(r.download<int>(data, 100000), std::vector(100000, 24));
    ok(ncclCommDestroy(copy));
  };
  EXPECT_EQ(onProcesses(4, program), std::vector(4, 0));
}

SHOAL_CLEAN_TEST(Processes, APeersDeathIsAnAsynchronousError) {
  setVariable("SHOAL_SIM_INJECT", "kill=ncclBroadcast");
  auto program = [](Rank &r) {
    CUdeviceptr data = r.prepare<int>({1});
    ok(r.sum(data));
    ok(cuStreamSynchronize(r.stream));
    if (r.rank == 1)
      ncclBroadcast(nullptr, nullptr, 0, ncclInt32, 0, r.comm, r.stream);
    EXPECT_EQ(awaitError(r), ncclRemoteError);
    r.abort();
  };
  EXPECT_EQ(onProcesses(2, program), (std::vector{0, SIGKILL}));
}

TEST(Processes, ADeadlockBetweenThemIsFound) {
  auto program = [](Rank &r) {
    ok(ncclRecv(pointer(r.prepare<int>({1})), 1, ncclInt32, 1 - r.rank, r.comm,
                r.stream));
    awaitError(r);
    r.abort();
  };
  expectClean([&] { onProcesses(2, program); }, "deadlock");
}

} // namespace
} // namespace shoal::sim::test
