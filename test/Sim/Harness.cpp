#include "Harness.h"

#include <fstream>
#include <sstream>

namespace shoal::sim::test {

void runAndExit(const Program &program) {
  // A death test does not show failed expectations, but shows exceptions.
  GTEST_FLAG_SET(throw_on_failure, true);
  alarm(120);
  [&]() noexcept { program(); }();
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the program's threads have ended.
  std::exit(0);
}

void expectClean(const Program &program, const char *printed) {
  EXPECT_EXIT(runAndExit(program), testing::ExitedWithCode(0), printed);
}

void expectViolation(const char *pattern, const Program &program) {
  EXPECT_EXIT(runAndExit(program), testing::ExitedWithCode(70), pattern);
}

void ok(int status, const char *file, int line) {
  if (status)
    ADD_FAILURE_AT(file, line) << "a call returned " << status;
}

void setVariable(const char *name, const std::string &value) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): programs set them before all else.
  setenv(name, value.c_str(), 1);
}

Gpu::Gpu(int ordinal) : ordinal(ordinal) {
  ok(cuInit(0));
  ok(cuDevicePrimaryCtxRetain(&context, ordinal));
  makeCurrent();
  ok(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  ok(cuStreamCreate(&other, CU_STREAM_NON_BLOCKING));
  ok(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
}

Gpu::~Gpu() {
  makeCurrent();
  ok(cuCtxSynchronize());
  for (const Program &cleanup : cleanups)
    cleanup();
  ok(cuEventDestroy(event));
  ok(cuStreamDestroy(other));
  ok(cuStreamDestroy(stream));
  ok(cuDevicePrimaryCtxRelease(ordinal));
}

CUdeviceptr Gpu::allocate(size_t bytes) {
  CUdeviceptr address = 0;
  ok(cuMemAlloc(&address, bytes));
  cleanups.emplace_back([=] { ok(cuMemFree(address)); });
  return address;
}

int *Gpu::allocatePinned() {
  void *data = nullptr;
  ok(cuMemAllocHost(&data, sizeof(int)));
  cleanups.emplace_back([=] { ok(cuMemFreeHost(data)); });
  return static_cast<int *>(data);
}

CUmodule Gpu::load(const std::string &ptx) {
  CUmodule module = nullptr;
  ok(cuModuleLoadData(&module, ptx.c_str()));
  cleanups.emplace_back([=] { ok(cuModuleUnload(module)); });
  return module;
}

CUmodule Gpu::loadKernels(int target) {
  std::ostringstream text;
  text
      << std::ifstream(SHOAL_KERNELS + std::to_string(target) + ".ptx").rdbuf();
  return load(text.str());
}

CUresult Gpu::launch(CUmodule module, const char *name, unsigned blocks,
                     unsigned threads, std::vector<uint64_t> arguments) const {
  CUfunction function = nullptr;
  ok(cuModuleGetFunction(&function, module, name));
  std::vector<void *> pointers(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i)
    pointers[i] = &arguments[i];
  return cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, stream,
                        pointers.data(), nullptr);
}

void Gpu::order(CUstream earlier, CUstream later) const {
  ok(cuEventRecord(event, earlier));
  ok(cuStreamWaitEvent(later, event, 0));
}

CUgraphExec Gpu::capture(const Program &program) const {
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  ok(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  program();
  ok(cuStreamEndCapture(stream, &graph));
  ok(cuGraphInstantiate(&executable, graph, 0));
  ok(cuGraphDestroy(graph));
  return executable;
}

} // namespace shoal::sim::test
