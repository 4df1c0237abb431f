/// \file
/// The form in which a kernel's parts are left for the runtime to share out.

#ifndef SHOAL_TARGET_HOST_SPREAD_H
#define SHOAL_TARGET_HOST_SPREAD_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/StringRef.h"

namespace mlir::shoal {

/// On a `func.call` of a kernel, an i64: how many parts it has. The callee is
/// then defined as a `ShoalPart`, which finds the call's operands in memory.
constexpr StringLiteral partsAttrName = "parts";
/// The distance between those operands, in pointers. Any scalar fits.
constexpr int32_t operandWords = 2;

} // namespace mlir::shoal

#endif // SHOAL_TARGET_HOST_SPREAD_H
