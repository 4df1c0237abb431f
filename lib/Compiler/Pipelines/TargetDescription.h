/// \file
/// What passes may know about the machine. They never ask which back end it is.

#ifndef SHOAL_COMPILER_PIPELINES_TARGETDESCRIPTION_H
#define SHOAL_COMPILER_PIPELINES_TARGETDESCRIPTION_H

#include "shoal/Compiler/Options.h"
#include "shoal/Dialect/Nccl/Nccl.h"
#include "shoal/Target/Emit.h"

namespace mlir::shoal {

struct TargetDescription {
  /// Throws a `runtime::Error` if the options name a back end or a target that
  /// does not exist, or two that do not go together.
  static TargetDescription of(const CompileOptions &options);

  /// For the manifest.
  StringRef backend;
  /// What `runtime::Machine::load` takes.
  std::string source;
  /// The device that holds the tensors, unless the host does.
  std::optional<Gpu> gpu;
  /// What the transport does that NCCL does not.
  nccl::Extensions extensions;
};

} // namespace mlir::shoal

#endif // SHOAL_COMPILER_PIPELINES_TARGETDESCRIPTION_H
