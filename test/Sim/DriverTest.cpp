#include "Harness.h"

#include <thread>

namespace shoal::sim::test {
namespace {

SHOAL_CLEAN_TEST(Driver, NeedsInitializationAndAContext) {
  CUdeviceptr address;
  EXPECT_EQ(cuMemAlloc(&address, 4), CUDA_ERROR_NOT_INITIALIZED);
  Gpu gpu;
  std::thread([&] {
    EXPECT_EQ(cuMemAlloc(&address, 4), CUDA_ERROR_INVALID_CONTEXT);
  }).join();
}

SHOAL_CLEAN_TEST(Driver, TheEnvironmentShapesTheMachine) {
  setVariable("SHOAL_SIM_GPUS", "3");
  setVariable("SHOAL_SIM_MEMORY_MIB", "1");
  setVariable("SHOAL_SIM_DRIVER_VERSION", "12040");
  Gpu gpu;
  int count = 0, version = 0;
  ok(cuDeviceGetCount(&count));
  ok(cuDriverGetVersion(&version));
  EXPECT_EQ(count, 3);
  EXPECT_EQ(version, 12040);
  CUdeviceptr address = gpu.allocate(1 << 20);
  EXPECT_EQ(cuMemAlloc(&address, 1), CUDA_ERROR_OUT_OF_MEMORY);
}

SHOAL_CLEAN_TEST(Driver, NoVisibleGpuIsAnError) {
  setVariable("CUDA_VISIBLE_DEVICES", "");
  EXPECT_EQ(cuInit(0), CUDA_ERROR_NO_DEVICE);
}

SHOAL_VIOLATION_TEST(Driver, BadSetting, "SHOAL_SIM_SEED: expected a number") {
  setVariable("SHOAL_SIM_SEED", "x");
  cuInit(0);
}

SHOAL_CLEAN_TEST(Driver, FreshMemoryIsPoisoned) {
  Gpu gpu;
  EXPECT_EQ(gpu.download<int>(gpu.allocate(8), 2), (std::vector{-1, -1}));
}

TEST(Driver, TheHostCannotDereferenceDeviceMemory) {
  EXPECT_DEATH(*static_cast<volatile int *>(pointer(Gpu().allocate(4))) = 0,
               "");
}

SHOAL_VIOLATION_TEST(Driver, CopyPastTheEnd, "illegal address") {
  Gpu gpu;
  gpu.download<int>(gpu.allocate(4), 2);
}

SHOAL_VIOLATION_TEST(Driver, OverlappingCopy, "overlap") {
  Gpu gpu;
  CUdeviceptr buffer = gpu.allocate(12);
  cuMemcpyDtoDAsync(buffer + 4, buffer, 8, gpu.stream);
}

SHOAL_VIOLATION_TEST(Driver, DoubleFree, "not the start of a live allocation") {
  Gpu gpu;
  ok(cuMemFree(gpu.allocate(4)));
}

SHOAL_VIOLATION_TEST(Driver, StaleHandle, "destroyed or unknown stream") {
  Gpu gpu;
  ok(cuStreamDestroy(gpu.stream));
  cuStreamQuery(gpu.stream);
}

SHOAL_VIOLATION_TEST(Driver, Leak, "leaked at a clean exit: allocation by") {
  Gpu gpu;
  CUdeviceptr address;
  ok(cuMemAlloc(&address, 4));
}

SHOAL_CLEAN_TEST(Injection, FailsTheNthCallOnOneGpu) {
  setVariable("SHOAL_SIM_INJECT", "error=cuMemAlloc,gpu=1,nth=2,code=2");
  Gpu first(0);
  first.allocate(4);
  first.allocate(4);
  Gpu second(1);
  CUdeviceptr address = second.allocate(4);
  EXPECT_EQ(cuMemAlloc(&address, 4), CUDA_ERROR_OUT_OF_MEMORY);
}

SHOAL_CLEAN_TEST(Injection, AnAsynchronousFaultSurfacesLater) {
  setVariable("SHOAL_SIM_INJECT", "async=cuMemsetD32Async");
  Gpu gpu;
  set(gpu.allocate(4), 0, gpu.stream);
  EXPECT_EQ(cuStreamSynchronize(gpu.stream), CUDA_ERROR_ILLEGAL_ADDRESS);
  std::_Exit(0);
}

} // namespace
} // namespace shoal::sim::test
