/// \file
/// The levels of x86-64 for which the runtime has kernels of its own.

#ifndef SHOAL_RUNTIME_CPU_INSTRUCTIONSET_H
#define SHOAL_RUNTIME_CPU_INSTRUCTIONSET_H

#include "shoal/Support/CpuFeatures.h"

#include <algorithm>

namespace shoal::runtime {

enum class InstructionSet { Baseline, Avx2, Avx512 };

/// The best set that this machine runs. It runs those before it too.
inline InstructionSet hostInstructionSet() {
  auto hasAll = [](std::initializer_list<const char *> features) {
    return std::ranges::all_of(features, hasCpuFeature);
  };
  if (!hasAll({"avx2", "fma", "f16c"}))
    return InstructionSet::Baseline;
  return hasAll({"avx512f", "avx512vl", "avx512bw", "avx512dq"})
             ? InstructionSet::Avx512
             : InstructionSet::Avx2;
}

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_CPU_INSTRUCTIONSET_H
