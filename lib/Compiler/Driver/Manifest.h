/// \file
/// Reads off a lowered module what the runtime and the user must know.

#ifndef SHOAL_COMPILER_DRIVER_MANIFEST_H
#define SHOAL_COMPILER_DRIVER_MANIFEST_H

#include "shoal/Compiler/Options.h"
#include "shoal/Dialect/Shoal/Shoal.h"
#include "shoal/Runtime/Image.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::shoal {

/// Fills in all but the processor. Reports an error if the module is not in
/// lowered form, or needs more memory than the options allow.
std::optional<runtime::Manifest> buildManifest(ModuleOp lowered,
                                               const CompileOptions &options);

/// Records the manifest, since emitted code does not show all of it.
void attachManifest(ModuleOp module, const runtime::Manifest &manifest);

/// Takes what `getEntry` returns. Reports an error if the results or the
/// attributes are not in lowered form.
std::optional<runtime::Signature> buildSignature(func::FuncOp entry);

/// Fills in the calls, the launches and the predictions.
void countCalls(func::FuncOp entry, runtime::Report &report);

} // namespace mlir::shoal

#endif // SHOAL_COMPILER_DRIVER_MANIFEST_H
