#include "shoal/Support/CpuFeatures.h"

#include <algorithm>
#include <array>
#include <cpuid.h>
#include <cstdint>

namespace shoal::runtime {
namespace {

enum Register { Eax, Ebx, Ecx, Edx };

/// The bits of XCR0 that say that the operating system saves these registers.
enum State : uint32_t { Xmm = 0, Ymm = 0x06, Zmm = 0xe6 };

/// Where CPUID reports an extension.
struct Feature {
  std::string_view name;
  uint32_t leaf, subleaf;
  Register where;
  int bit;
  State state = Xmm;
};

} // namespace

static constexpr uint32_t extended = 0x80000001;

static constexpr Feature features[] = {
    {"x87", 1, 0, Edx, 0},
    {"cx8", 1, 0, Edx, 8},
    {"cmov", 1, 0, Edx, 15},
    {"mmx", 1, 0, Edx, 23},
    {"fxsr", 1, 0, Edx, 24},
    {"sse", 1, 0, Edx, 25},
    {"sse2", 1, 0, Edx, 26},
    {"sse3", 1, 0, Ecx, 0},
    {"pclmul", 1, 0, Ecx, 1},
    {"ssse3", 1, 0, Ecx, 9},
    {"fma", 1, 0, Ecx, 12, Ymm},
    {"cx16", 1, 0, Ecx, 13},
    {"sse4.1", 1, 0, Ecx, 19},
    {"sse4.2", 1, 0, Ecx, 20},
    {"crc32", 1, 0, Ecx, 20},
    {"movbe", 1, 0, Ecx, 22},
    {"popcnt", 1, 0, Ecx, 23},
    {"xsave", 1, 0, Ecx, 26},
    {"avx", 1, 0, Ecx, 28, Ymm},
    {"f16c", 1, 0, Ecx, 29, Ymm},
    {"bmi", 7, 0, Ebx, 3},
    {"avx2", 7, 0, Ebx, 5, Ymm},
    {"bmi2", 7, 0, Ebx, 8},
    {"avx512f", 7, 0, Ebx, 16, Zmm},
    {"avx512dq", 7, 0, Ebx, 17, Zmm},
    {"adx", 7, 0, Ebx, 19},
    {"avx512ifma", 7, 0, Ebx, 21, Zmm},
    {"avx512cd", 7, 0, Ebx, 28, Zmm},
    {"avx512bw", 7, 0, Ebx, 30, Zmm},
    {"avx512vl", 7, 0, Ebx, 31, Zmm},
    {"avx512vbmi", 7, 0, Ecx, 1, Zmm},
    {"avx512vbmi2", 7, 0, Ecx, 6, Zmm},
    {"gfni", 7, 0, Ecx, 8},
    {"vpclmulqdq", 7, 0, Ecx, 10, Ymm},
    {"avx512vnni", 7, 0, Ecx, 11, Zmm},
    {"avx512bitalg", 7, 0, Ecx, 12, Zmm},
    {"avx512vpopcntdq", 7, 0, Ecx, 14, Zmm},
    {"avx512fp16", 7, 0, Edx, 23, Zmm},
    {"avxvnni", 7, 1, Eax, 4, Ymm},
    {"avx512bf16", 7, 1, Eax, 5, Zmm},
    {"avxifma", 7, 1, Eax, 23, Ymm},
    {"avxvnniint8", 7, 1, Edx, 4, Ymm},
    {"avxneconvert", 7, 1, Edx, 5, Ymm},
    {"avxvnniint16", 7, 1, Edx, 10, Ymm},
    {"sahf", extended, 0, Ecx, 0},
    {"lzcnt", extended, 0, Ecx, 5},
    {"sse4a", extended, 0, Ecx, 6},
    {"prfchw", extended, 0, Ecx, 8},
    {"xop", extended, 0, Ecx, 11, Ymm},
    {"fma4", extended, 0, Ecx, 16, Ymm},
    {"tbm", extended, 0, Ecx, 21},
    {"64bit", extended, 0, Edx, 29},
};

/// Returns zeros for a leaf that this processor does not have.
static std::array<uint32_t, 4> cpuid(uint32_t leaf, uint32_t subleaf) {
  std::array<uint32_t, 4> r{};
  __get_cpuid_count(leaf, subleaf, &r[Eax], &r[Ebx], &r[Ecx], &r[Edx]);
  return r;
}

static uint32_t savedState() {
  if (!(cpuid(1, 0)[Ecx] & bit_OSXSAVE))
    return 0;
  uint32_t low = 0, high = 0;
  __asm__("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

std::vector<std::string> knownCpuFeatures() {
  std::vector<std::string> names;
  for (const Feature &feature : features)
    names.emplace_back(feature.name);
  return names;
}

bool hasCpuFeature(std::string_view name) {
  // CPUID traps in a virtual machine, so it is asked once.
  static const std::vector<std::string_view> present = [] {
    std::vector<std::string_view> names;
    uint32_t state = savedState();
    for (const Feature &f : features)
      if ((cpuid(f.leaf, f.subleaf)[f.where] >> f.bit & 1) &&
          (state & f.state) == f.state)
        names.push_back(f.name);
    return names;
  }();
  return std::ranges::find(present, name) != present.end();
}

} // namespace shoal::runtime
