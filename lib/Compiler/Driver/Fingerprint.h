/// \file
/// Recognizes a model in the programs that are written for different meshes.

#ifndef SHOAL_COMPILER_DRIVER_FINGERPRINT_H
#define SHOAL_COMPILER_DRIVER_FINGERPRINT_H

#include "shoal/Dialect/Shoal/Shoal.h"
#include "shoal/Runtime/Image.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::shoal {

/// Follows the arguments through the arithmetic, and leaves out what a mesh
/// decides: shapes, groups, the ops that cut, join or sum up pieces, positions,
/// and the masks that depend on a rank. `module` must have been verified.
runtime::ModelFingerprint fingerprintModel(ModuleOp module, StringRef entry);

} // namespace mlir::shoal

#endif // SHOAL_COMPILER_DRIVER_FINGERPRINT_H
