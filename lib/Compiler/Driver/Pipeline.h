/// \file
/// The passes from a program to `nccl` calls over one pool.

#ifndef SHOAL_COMPILER_PIPELINE_H
#define SHOAL_COMPILER_PIPELINE_H

#include "shoal/Compiler/Options.h"

#include "mlir/Pass/PassManager.h"

namespace mlir::shoal {

/// Adds the whole lowering.
void addLowering(OpPassManager &passes, const CompileOptions &options);

/// Returns the flags in `options` that only lowering can honour, and that
/// change what a program computes.
SmallVector<StringRef> listPromises(const CompileOptions &options);

/// Adds the checks for a module that is lowered already.
void addLoweredChecks(OpPassManager &passes, const CompileOptions &options);

/// Registers the lowering as `--shoal-lower`.
void registerLowering();

} // namespace mlir::shoal

#endif // SHOAL_COMPILER_PIPELINE_H
