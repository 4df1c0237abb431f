// The interpreter runs what LLVM emits, and the host checks the results.

#include "Harness.h"
#include "Scalars.h"

#include <cfenv>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

namespace shoal::sim::test {
namespace {

constexpr size_t count = 2000;

template <typename T>
constexpr bool isReal = !std::is_integral_v<T>;

template <typename T>
uint64_t bitsOf(T value) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  return bits;
}

/// Three operands for each case: a third each of edge values, moderate values
/// and arbitrary bits.
template <typename T>
std::vector<T> makeInputs() {
  // NOLINTNEXTLINE(bugprone-random-generator-seed): the inputs must repeat.
  std::mt19937_64 random(1);
  constexpr uint64_t sign = uint64_t{1} << (8 * sizeof(T) - 1);
  constexpr double edges[] = {0,    1,        -1,        0.5, 2.5,
                              -3.5, INFINITY, -INFINITY, NAN};
  std::vector<T> inputs(3 * count);
  for (T &input : inputs) {
    uint64_t bits = random();
    if (uint64_t kind = random() % 6; kind == 0)
      bits = std::array{sign, sign - 1, uint64_t{1}, ~uint64_t{0}}[bits % 4];
    else if (kind == 1)
      bits = isReal<T> ? bitsOf(T(edges[bits % 9])) : bits % 3;
    else if (kind < 4)
      bits = bitsOf(T(isReal<T> ? int(bits) / 3e8 : bits % 100));
    std::memcpy(&input, &bits, sizeof input);
    // Only the host treats signalling NaNs apart.
    if (std::isnan(f64(input)))
      input = T(f64(input) + 1);
  }
  return inputs;
}

/// Rounds a * b + c once. For the narrow types an inexact float is made odd, so
/// that no tie appears on the way down.
template <typename T>
T fused(T a, T b, T c) {
  if constexpr (sizeof(T) > 2) {
    return std::fma(a, b, c);
  } else {
    volatile float x = a, y = b, z = c;
    std::fesetround(FE_TOWARDZERO);
    std::feclearexcept(FE_INEXACT);
    volatile float sum = std::fma(x, y, z);
    bool isInexact = std::fetestexcept(FE_INEXACT);
    std::fesetround(FE_TONEAREST);
    return std::bit_cast<float>(std::bit_cast<u32>(+sum) | isInexact);
  }
}

template <typename T, typename R>
[[gnu::noinline]] void check(Gpu &gpu, CUmodule module, const char *name,
                             unsigned lanes, int rounding, uint64_t ulps,
                             R (*reference)(T, T, T)) {
  static const std::vector<T> inputs = makeInputs<T>();
  CUdeviceptr out = gpu.allocate(count * sizeof(R));
  ok(gpu.launch(module, name, count / lanes / 96 + 1, 96,
                {gpu.upload(inputs), count / lanes, out}));
  std::vector<R> results = gpu.download<R>(out, count);
  for (size_t i = 0; i < count; ++i) {
    T a = inputs[i], b = inputs[count + i], c = inputs[2 * count + i];
    std::fesetround(rounding);
    R (*volatile opaque)(T, T, T) = reference;
    R expected = opaque(a, b, c);
    std::fesetround(FE_TONEAREST);
    uint64_t want = bitsOf(expected), got = bitsOf(results[i]);
    if (std::max(want, got) - std::min(want, got) <= ulps ||
        (std::isnan(f64(expected)) && std::isnan(f64(results[i]))))
      continue;
    std::fprintf(stderr, "%s(%lx, %lx, %lx): expected %lx, but got %lx\n", name,
                 bitsOf(a), bitsOf(b), bitsOf(c), want, got);
    return;
  }
}

void checkOperations(int target) {
  Gpu gpu;
  CUmodule module = gpu.loadKernels(target);
#define OPERATION(name, T, R, lanes, mode, ulps, onDevice, onHost)             \
  check<T, R>(gpu, module, #name, lanes, mode, ulps,                           \
              []([[maybe_unused]] T a, [[maybe_unused]] T b,                   \
                 [[maybe_unused]] T c) -> R { return onHost; });
#include "Operations.def"
}

TEST(Ptx, OperationsForSm80AgreeWithTheHost) {
  expectClean([] { checkOperations(80); }, "^$");
}

TEST(Ptx, OperationsForSm90AgreeWithTheHost) {
  expectClean([] { checkOperations(90); }, "^$");
}

SHOAL_CLEAN_TEST(Ptx, BlocksReduceThroughShufflesAndSharedMemory) {
  Gpu gpu;
  std::vector<int> rows(3000);
  std::iota(rows.begin(), rows.end(), 0);
  CUdeviceptr sums = gpu.allocate(12);
  ok(gpu.launch(gpu.loadKernels(), "sumRows", 3, 128,
                {gpu.upload(rows), 1000, sums}));
  EXPECT_EQ(gpu.download<int>(sums, 3),
            (std::vector{499500, 1499500, 2499500}));
}

SHOAL_CLEAN_TEST(Ptx, ShufflesKeepToTheirSegment) {
  Gpu gpu;
  CUdeviceptr out = gpu.allocate(256);
  ok(gpu.launch(gpu.loadKernels(), "shuffles", 1, 32, {out}));
  std::vector<int> lanes = gpu.download<int>(out, 64);
  for (int lane = 0; lane < 32; ++lane) {
    EXPECT_EQ(lanes[lane], lane % 8 < 3 ? lane : lane - 3);
    EXPECT_EQ(lanes[32 + lane], lane / 8 * 8 + 5);
  }
}

SHOAL_CLEAN_TEST(Ptx, FunctionsReachEverySpace) {
  Gpu gpu;
  CUdeviceptr out = gpu.upload<int>({1000, 2000, 3000, 4000});
  ok(gpu.launch(gpu.loadKernels(), "spaces", 1, 4, {out}));
  EXPECT_EQ(gpu.download<int>(out, 4), (std::vector{1110, 2211, 3114, 4219}));
}

SHOAL_CLEAN_TEST(Ptx, LanesPartAtABranchTable) {
  Gpu gpu;
  CUdeviceptr values = gpu.upload(std::vector(7, 20));
  ok(gpu.launch(gpu.loadKernels(), "branchTable", 1, 7, {values}));
  EXPECT_EQ(gpu.download<int>(values, 7),
            (std::vector{25, 60, 5, 21, 6, 80, 20}));
}

} // namespace
} // namespace shoal::sim::test
