#include "Runtime/Cpu/FoldKernels.h"

namespace shoal::runtime {

FoldKernel findAvx2FoldKernel(int64_t scalar, int64_t kind) {
  return findKernel(scalar, kind);
}

} // namespace shoal::runtime
