/// \file
/// The compiler for front ends that build their IR through MLIR's C interface.

#ifndef SHOAL_CAPI_IR_H
#define SHOAL_CAPI_IR_H

#include "shoal/CAPI/Compiler.h"

#include "mlir-c/IR.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Adds Shoal's dialects, and the upstream ones that programs use.
void shoalRegisterDialects(MlirDialectRegistry registry);

/// Makes Shoal's passes and pipelines known to `mlirParsePassPipeline`.
void shoalRegisterPasses(void);

/// Compiles a copy of `module` as `shoalCompile` would its text. Diagnostics go
/// to the compilation, and not to the handlers of the module's context.
struct ShoalCompilation *shoalCompileModule(MlirModule module,
                                            const char *const *flags);

#ifdef __cplusplus
}
#endif

#endif // SHOAL_CAPI_IR_H
