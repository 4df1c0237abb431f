/// \file
/// Offers the parts of kernels to the runtime.

#ifndef SHOAL_TARGET_CPU_PARTS_H
#define SHOAL_TARGET_CPU_PARTS_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringMap.h"

namespace mlir::shoal {

/// `parts` counts those of each kernel whose last argument is a part's index.
/// Wraps each as a `ShoalPart`, marks its calls with `partsAttrName`, and
/// defines `SHOAL_MOST_PARTS_SYMBOL`.
void offerParts(ModuleOp module, const llvm::StringMap<int64_t> &parts);

} // namespace mlir::shoal

#endif // SHOAL_TARGET_CPU_PARTS_H
