// A test of the stand-ins is a small CUDA program in a process of its own.

#ifndef SHOAL_TEST_SIM_HARNESS_H
#define SHOAL_TEST_SIM_HARNESS_H

#include <bit>
#include <cuda.h>
#include <functional>
#include <gtest/gtest.h>
#include <string>
#include <vector>

namespace shoal::sim::test {

using Program = std::function<void()>;

[[noreturn]] void runAndExit(const Program &program);

/// The program must pass its expectations, break no rule and leak nothing.
void expectClean(const Program &program, const char *printed = "");
/// The simulator must end the program with a message that matches.
void expectViolation(const char *pattern, const Program &program);

/// Defines a test whose body is a program that must be clean.
#define SHOAL_CLEAN_TEST(suite, name)                                          \
  static void run##suite##name();                                              \
  TEST(suite, name) { expectClean(run##suite##name); }                         \
  static void run##suite##name()

/// Defines a test whose body is a program that breaks a rule.
#define SHOAL_VIOLATION_TEST(suite, name, pattern)                             \
  static void run##suite##name();                                              \
  TEST(suite, name) { expectViolation(pattern, run##suite##name); }            \
  static void run##suite##name()

/// Every library's status of success is 0.
void ok(int status, const char *file = __builtin_FILE(),
        int line = __builtin_LINE());

void setVariable(const char *name, const std::string &value);

inline void *pointer(CUdeviceptr address) {
  return std::bit_cast<void *>(address);
}

/// Writes one 32-bit value.
inline void set(CUdeviceptr address, unsigned value, CUstream stream) {
  ok(cuMemsetD32Async(address, value, 1, stream));
}

/// A current context with two streams, which frees what it hands out.
class Gpu {
public:
  explicit Gpu(int ordinal = 0);
  Gpu(const Gpu &) = delete;
  ~Gpu();

  void makeCurrent() const { ok(cuCtxSetCurrent(context)); }
  CUdeviceptr allocate(size_t bytes);
  int *allocatePinned();
  template <typename T>
  CUdeviceptr upload(const std::vector<T> &values) {
    CUdeviceptr address = allocate(values.size() * sizeof(T));
    ok(cuMemcpyHtoD(address, values.data(), values.size() * sizeof(T)));
    ok(cuStreamSynchronize(nullptr));
    return address;
  }
  /// Reads on `stream`.
  template <typename T>
  std::vector<T> download(CUdeviceptr address, size_t count) const {
    std::vector<T> values(count);
    ok(cuMemcpyDtoHAsync(values.data(), address, count * sizeof(T), stream));
    return values;
  }

  CUmodule load(const std::string &ptx);
  /// Kernels.cu, as LLVM compiles it for a target such as 80.
  CUmodule loadKernels(int target = 90);
  /// Launches on `stream`. Every parameter has 64 bits.
  CUresult launch(CUmodule module, const char *name, unsigned blocks,
                  unsigned threads, std::vector<uint64_t> arguments) const;
  /// Makes `later` wait for the work so far on `earlier`.
  void order(CUstream earlier, CUstream later) const;
  /// Captures what `program` puts on `stream`.
  CUgraphExec capture(const Program &program) const;

  CUstream stream, other;
  CUevent event;

private:
  int ordinal;
  CUcontext context;
  std::vector<Program> cleanups;
};

} // namespace shoal::sim::test

#endif
