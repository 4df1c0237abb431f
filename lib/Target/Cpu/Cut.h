/// \file
/// Cuts a large kernel into parts that a replica's threads can share.

#ifndef SHOAL_TARGET_CPU_CUT_H
#define SHOAL_TARGET_CPU_CUT_H

#include "Target/Kernel/Kernel.h"

namespace mlir::shoal {

/// Part i has the trips of one loop from i * `width` on. The parts are the same
/// for any number of threads, so that number cannot change a bit of a result.
struct Cut {
  /// Returns none if the kernel is small, or if no loop keeps its writes apart.
  /// The last two loops run in tiles of `tile`, which may be 1.
  static std::optional<Cut> find(const Kernel &kernel, int64_t tile);

  size_t loop;
  int64_t width;
  int64_t parts;
};

} // namespace mlir::shoal

#endif // SHOAL_TARGET_CPU_CUT_H
