#include "Threads/FoldKernels.h"

namespace shoal::runtime {

FoldKernel findBaselineFoldKernel(int64_t scalar, int64_t kind) {
  return findKernel(scalar, kind);
}

FoldKernel findFoldKernel(int64_t scalar, int64_t kind) {
  if (__builtin_cpu_supports("x86-64-v4"))
    return findAvx512FoldKernel(scalar, kind);
  if (__builtin_cpu_supports("x86-64-v3"))
    return findAvx2FoldKernel(scalar, kind);
  return findBaselineFoldKernel(scalar, kind);
}

} // namespace shoal::runtime
