/// \file
/// What passes may know about the machine. They never ask which back end it is.

#ifndef SHOAL_COMPILER_TARGETDESCRIPTION_H
#define SHOAL_COMPILER_TARGETDESCRIPTION_H

#include "shoal/Compiler/Options.h"
#include "shoal/Dialect/Nccl/Nccl.h"

namespace mlir::shoal {

struct TargetDescription {
  static TargetDescription of(const CompileOptions &options);

  /// What the transport does that NCCL does not.
  nccl::Extensions extensions;
  /// The size of the chunks in which a call best feeds a kernel.
  int64_t feedBytes;
};

} // namespace mlir::shoal

#endif // SHOAL_COMPILER_TARGETDESCRIPTION_H
