/// \file
/// How the passes for GPUs mark the ops of the host program that
/// `shoal-call-runtime` turns into the runtime's services for GPUs.

#ifndef SHOAL_TARGET_HOST_DEVICEOPS_H
#define SHOAL_TARGET_HOST_DEVICEOPS_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/StringRef.h"

namespace mlir::shoal {

/// On a `func.call` of a kernel, an array of i64: the fields of a `ShoalLaunch`
/// before its location.
constexpr StringLiteral launchAttrName = "launch";
/// A unit attribute on a `memref.load` from the device's memory.
constexpr StringLiteral readAttrName = "read";
/// On an `llvm.mlir.zero` that stands for an address among the device's
/// constants, the offset of that.
constexpr StringLiteral deviceOffsetAttrName = "device_offset";

} // namespace mlir::shoal

#endif // SHOAL_TARGET_HOST_DEVICEOPS_H
