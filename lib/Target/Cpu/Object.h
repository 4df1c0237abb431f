/// \file
/// From the LLVM dialect to an object file.

#ifndef SHOAL_TARGET_CPU_OBJECT_H
#define SHOAL_TARGET_CPU_OBJECT_H

#include "shoal/Target/Emit.h"

namespace mlir::shoal {

enum class Effort {
  /// For the host program, which is long and does little but call.
  Quick,
  /// For kernels.
  Vectorize,
};

/// Returns an ELF object in which only `SHOAL_ENTRY_SYMBOL` is visible outside
/// the image. Several threads may call this at once, on different modules.
FailureOr<std::string> compileObject(ModuleOp module, const Cpu &cpu,
                                     Effort effort);

} // namespace mlir::shoal

#endif // SHOAL_TARGET_CPU_OBJECT_H
