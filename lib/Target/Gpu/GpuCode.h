/// \file
/// The `ShoalGpuCode` that an image for GPUs exports.

#ifndef SHOAL_TARGET_GPU_GPUCODE_H
#define SHOAL_TARGET_GPU_GPUCODE_H

#include "shoal/Target/Emit.h"

namespace mlir::shoal {

struct GpuCode {
  /// Looks at a host program whose kernels have been outlined, and gives each
  /// constant that the device uses its place. Reports an error if it fails.
  static FailureOr<GpuCode> prepare(ModuleOp host);

  /// Adds the record to `host`, which by now is in the LLVM dialect.
  void addTo(ModuleOp host, const Gpu &gpu, StringRef ptx) const;

  std::vector<std::string> kernelNames;
  std::string constants;
  bool replayable = true;
  bool usesMatmul = false;
};

} // namespace mlir::shoal

#endif // SHOAL_TARGET_GPU_GPUCODE_H
