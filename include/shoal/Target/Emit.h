/// \file
/// Makes native code of a lowered module; see `docs/internals/codegen.md`.

#ifndef SHOAL_TARGET_EMIT_H
#define SHOAL_TARGET_EMIT_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"

#include <optional>
#include <string>
#include <vector>

namespace mlir::shoal {

/// A processor to compile for.
struct Cpu {
  /// LLVM's name for it, never "native".
  std::string name;
  /// The extensions that code may use: those of `runtime::knownCpuFeatures()`
  /// that it has.
  std::vector<std::string> features;
};

/// A GPU to compile kernels for.
struct Gpu {
  /// 80 for sm_80.
  int64_t computeCapability;
  /// Whether the runtime may round the inputs of f32 matmuls to TF32.
  bool allowsTf32;
};

/// Looks up one of LLVM's names for a 64-bit x86 processor, such as
/// "x86-64-v3", or "native" for this one. Reports nothing if it fails.
FailureOr<Cpu> findCpu(StringRef name);

/// The `emit` stage: from a lowered module to `host` ops and kernels. Calls
/// name a communicator by its position among the module's `nccl.communicator`s,
/// and each `shoal.invoke` has its own position among them all as its number.
void addEmitPasses(OpPassManager &passes, bool forGpu);

/// From what the `emit` stage leaves to the LLVM dialect.
void addLlvmPasses(OpPassManager &passes, const Cpu &cpu,
                   const std::optional<Gpu> &gpu);

/// Compiles what those passes leave, and consumes it. Returns an ELF shared
/// object that exports `SHOAL_ENTRY_SYMBOL`, or reports an error. With a `gpu`
/// the kernels run there, and the object also exports `SHOAL_GPU_CODE_SYMBOL`.
FailureOr<std::string> generateCode(ModuleOp module, const Cpu &cpu,
                                    const std::optional<Gpu> &gpu);

/// The three steps above. `lowered` must pass the verifier.
FailureOr<std::string> emitCode(ModuleOp lowered, const Cpu &cpu,
                                const std::optional<Gpu> &gpu = std::nullopt);

/// The PTX in what `generateCode` returned, which is empty if no kernel runs on
/// a GPU.
StringRef getPtx(StringRef code);

} // namespace mlir::shoal

#endif // SHOAL_TARGET_EMIT_H
