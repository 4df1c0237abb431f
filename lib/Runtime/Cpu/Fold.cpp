#include "Runtime/Cpu/FoldKernels.h"
#include "Runtime/Cpu/InstructionSet.h"

namespace shoal::runtime {

FoldKernel findBaselineFoldKernel(int64_t scalar, int64_t kind) {
  return findKernel(scalar, kind);
}

FoldKernel findFoldKernel(int64_t scalar, int64_t kind) {
  static const InstructionSet set = hostInstructionSet();
  if (set == InstructionSet::Avx512)
    return findAvx512FoldKernel(scalar, kind);
  if (set == InstructionSet::Avx2)
    return findAvx2FoldKernel(scalar, kind);
  return findBaselineFoldKernel(scalar, kind);
}

} // namespace shoal::runtime
