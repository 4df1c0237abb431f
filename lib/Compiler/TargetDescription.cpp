#include "TargetDescription.h"

namespace mlir::shoal {

TargetDescription TargetDescription::of(const CompileOptions &options) {
  using enum nccl::Extensions;
  // A chunk should still be in a core's own cache when the kernel reads it.
  return {.extensions = options.onlyNccl ? None
                                         : Int16 | Bitwise | SquareSum |
                                               KeepNan | Cuts | RankOrder,
          .feedBytes = 256 << 10};
}

} // namespace mlir::shoal
