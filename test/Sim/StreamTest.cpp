#include "Harness.h"

#include <array>
#include <set>
#include <thread>

namespace shoal::sim::test {
namespace {

SHOAL_CLEAN_TEST(Streams, AnEventOrdersTwoStreams) {
  Gpu gpu;
  CUdeviceptr buffer = gpu.allocate(4);
  set(buffer, 7, gpu.other);
  gpu.order(gpu.other, gpu.stream);
  EXPECT_EQ(gpu.download<int>(buffer, 1)[0], 7);
}

SHOAL_CLEAN_TEST(Streams, AWaitOfTheHostOrdersTwoStreams) {
  Gpu gpu;
  CUdeviceptr buffer = gpu.allocate(4);
  set(buffer, 7, gpu.other);
  while (cuStreamQuery(gpu.other) == CUDA_ERROR_NOT_READY)
    std::this_thread::yield();
  EXPECT_EQ(gpu.download<int>(buffer, 1)[0], 7);
}

SHOAL_VIOLATION_TEST(Streams, MissingEventAfterAWrite, "missing event") {
  Gpu gpu;
  CUdeviceptr buffer = gpu.allocate(4);
  set(buffer, 7, gpu.other);
  // The write has long finished, but the program cannot know.
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  for (int i = 0; i < 300; ++i)
    gpu.download<int>(gpu.upload<int>({i}), 1);
  gpu.download<int>(buffer, 1);
}

SHOAL_VIOLATION_TEST(Streams, MissingEventAfterARead, "missing event") {
  Gpu gpu;
  CUdeviceptr buffer = gpu.upload<int>({1, 2});
  ok(cuMemcpyDtoDAsync(buffer + 4, buffer, 4, gpu.stream));
  set(buffer, 7, gpu.other);
}

SHOAL_VIOLATION_TEST(Streams, WaitBeforeTheRecord, "missing event") {
  Gpu gpu;
  CUdeviceptr buffer = gpu.allocate(4);
  ok(cuStreamWaitEvent(gpu.stream, gpu.event, 0));
  set(buffer, 7, gpu.other);
  ok(cuEventRecord(gpu.event, gpu.other));
  gpu.download<int>(buffer, 1);
}

SHOAL_VIOLATION_TEST(Streams, PageableCopyHasNotLanded, "missing event") {
  Gpu gpu;
  CUdeviceptr buffer = gpu.allocate(4);
  ok(cuMemcpyHtoD(buffer, "abc", 4));
  gpu.download<int>(buffer, 1);
}

SHOAL_CLEAN_TEST(Streams, TheNullStreamOrdersBlockingStreams) {
  Gpu gpu;
  CUdeviceptr buffer = gpu.allocate(4);
  CUstream blocking;
  ok(cuStreamCreate(&blocking, CU_STREAM_DEFAULT));
  set(buffer, 1, nullptr);
  set(buffer, 2, blocking);
  int value = 0;
  ok(cuMemcpyDtoH(&value, buffer, 4));
  EXPECT_EQ(value, 2);
  ok(cuStreamDestroy(blocking));
}

/// A kernel writes every second element while another stream writes one.
void writeBesideAKernel(int element) {
  Gpu gpu;
  CUdeviceptr buffer = gpu.allocate(4 * 128ul);
  ok(gpu.launch(gpu.loadKernels(), "fill", 2, 32, {buffer, 2, 5}));
  set(buffer + 4ul * element, 6, gpu.other);
}

SHOAL_CLEAN_TEST(Streams, BytesThatAKernelSkipsAreFree) {
  writeBesideAKernel(71);
}

SHOAL_VIOLATION_TEST(Streams, BytesThatAKernelWritesAreNot,
                     "missing event.*offset 280 of 512") {
  writeBesideAKernel(70);
}

TEST(Streams, TheSeedChoosesTheOrder) {
  std::set<int> orders;
  for (int seed = 0; seed < 16; ++seed) {
    auto program = [=] {
      setVariable("SHOAL_SIM_SEED", std::to_string(seed));
      // Both streams wait for one stalled fill, so they become ready together.
      setVariable("SHOAL_SIM_INJECT", "stall=cuMemsetD32Async,ms=20");
      Gpu gpu;
      set(gpu.allocate(4), 0, gpu.stream);
      gpu.order(gpu.stream, gpu.other);
      std::array<CUevent, 2> events{};
      for (int i : {0, 1}) {
        ok(cuEventCreate(&events[i], CU_EVENT_DEFAULT));
        ok(cuEventRecord(events[i], i ? gpu.other : gpu.stream));
      }
      ok(cuCtxSynchronize());
      float time = 0;
      ok(cuEventElapsedTime(&time, events[0], events[1]));
      std::_Exit(time < 0);
    };
    auto note = [&](int status) { return orders.insert(status), true; };
    EXPECT_EXIT(program(), note, "");
  }
  EXPECT_EQ(orders, (std::set{W_EXITCODE(0, 0), W_EXITCODE(1, 0)}));
}

SHOAL_CLEAN_TEST(Pinned, AResultAppearsOnlyAfterTheWait) {
  Gpu gpu;
  int *host = gpu.allocatePinned();
  ok(cuMemcpyDtoHAsync(host, gpu.upload<int>({7}), 4, gpu.stream));
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  ok(cuStreamSynchronize(gpu.other));
  EXPECT_EQ(*host, -1);
  ok(cuStreamSynchronize(gpu.stream));
  EXPECT_EQ(*host, 7);
}

SHOAL_CLEAN_TEST(Pinned, TheDeviceSeesItsOwnResult) {
  Gpu gpu;
  int *host = gpu.allocatePinned();
  CUdeviceptr buffer = gpu.upload<int>({7, 0});
  ok(cuMemcpyDtoHAsync(host, buffer, 4, gpu.stream));
  ok(cuMemcpyHtoDAsync(buffer + 4, host, 4, gpu.stream));
  EXPECT_EQ(gpu.download<int>(buffer, 2), (std::vector{7, 7}));
}

SHOAL_VIOLATION_TEST(Pinned, SourceChangedTooEarly, "changed pinned memory") {
  setVariable("SHOAL_SIM_INJECT", "stall=cuMemcpyHtoDAsync,ms=20");
  Gpu gpu;
  int *host = gpu.allocatePinned();
  ok(cuMemcpyHtoDAsync(gpu.allocate(4), host, 4, gpu.stream));
  *host = 1;
}

} // namespace
} // namespace shoal::sim::test
