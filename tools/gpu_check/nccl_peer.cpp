/// \file
/// Times plain NCCL calls on one stream, in a process for each rank. Of Shoal's
/// runtime it uses only the loaders, the rendezvous and the way of timing.
///
///   shoal-nccl-peer describe    Prints the versions, and then each GPU.
///   shoal-nccl-peer OP --replicas N --bytes B [--share-gpus]
///                               Prints the microseconds of an f32 collective
///                               whose larger buffer has that size.

#include "Runtime/Backends/Cuda/Context.h"
#include "Runtime/Backends/Cuda/Nccl.h"
#include "Runtime/Cli/Benchmark.h"
#include "Runtime/Cli/JoinJob.h"

#include "shoal/Runtime/Error.h"
#include "shoal/Support/Sizes.h"

#include <iostream>

using namespace shoal::runtime;

static void describe() {
  int count = 0, cuda = driver().version, version = nccl().version;
  driver().cuDeviceGetCount(&count);
  std::cout << "versions: driver for CUDA " << cuda / 1000 << '.'
            << cuda % 1000 / 10 << ", NCCL " << version / 10000 << '.'
            << version % 10000 / 100 << '.' << version % 100 << '\n';
  for (int gpu = 0; gpu < count; ++gpu) {
    char name[256] = {};
    driver().cuDeviceGetName(name, sizeof name - 1, findDevice({gpu}));
    std::cout << "gpu: " << name << " (sm_" << computeCapability({gpu})
              << ")\n";
  }
}

static double timeCalls(const std::string &op, int64_t bytes, Place place,
                        Processes &processes) {
  const Driver &cuda = driver();
  const Nccl &api = nccl();
  Context context(place);
  Current current(context);
  CUstream stream = context.makeStream(0);
  void *send = context.allocate(bytes), *recv = context.allocate(bytes);
  cuda.cuMemsetD8Async(onDevice(send), 0, bytes, stream);
  cuda.cuStreamSynchronize(stream);

  ncclUniqueId id{};
  if (processes.rank == 0)
    api.ncclGetUniqueId(&id);
  ncclComm_t all = nullptr;
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 1;
  api.ncclCommInitRankConfig(&all, processes.size, processes.allGather(id)[0],
                             processes.rank, &config);

  size_t whole = bytes / sizeof(float), piece = whole / processes.size;
  auto call = [&] {
    if (op == "all_reduce")
      api.ncclAllReduce(send, recv, whole, ncclFloat, ncclSum, all, stream);
    else if (op == "reduce_scatter")
      api.ncclReduceScatter(send, recv, piece, ncclFloat, ncclSum, all, stream);
    else if (op == "all_gather")
      api.ncclAllGather(send, recv, piece, ncclFloat, all, stream);
    else
      fail("expected all_reduce, reduce_scatter or all_gather, but got '", op,
           "'");
  };
  double microseconds = measureStep(
      [&](int64_t calls) -> Microseconds {
        auto start = std::chrono::steady_clock::now();
        for (int64_t i = 0; i < calls; ++i)
          call();
        cuda.cuStreamSynchronize(stream);
        return std::chrono::steady_clock::now() - start;
      },
      &processes);
  api.ncclCommFinalize(all);
  api.ncclCommDestroy(all);
  return microseconds;
}

int main(int argc, char **argv) {
  Manifest job;
  job.backend = "nccl";
  RunOptions options;
  int64_t bytes = 1 << 20;

  auto body = [&](const std::string &op) {
    if (op == "describe")
      return describe();
    Processes *processes = joinJob(job, options);
    if (!processes)
      fail("expected a process for each rank, but found only this one");
    options.session.processes = processes;
    Place place =
        placeReplicas(job.backend, job.replicas, options.session).front();
    double microseconds = timeCalls(op, bytes, place, *processes);
    if (processes->rank == 0)
      std::cout << "microseconds: " << microseconds << '\n';
  };
  using Text = const std::string &;
  std::vector<Option> flags = {
      {"--replicas", "N", "The number of processes",
       [&](Text text) { job.replicas = parseInteger(text, 2, maxReplicas); }},
      {"--bytes", "B", "The size of the larger buffer (1MiB)",
       [&](Text text) { bytes = parseBytes(text); }},
      {"--share-gpus", "", "Let several processes use one GPU",
       [&](Text) { options.shareGpus = true; }}};
  return runTool({"shoal-nccl-peer", "Times plain NCCL calls.", flags, body},
                 argc, argv);
}
