/// \file
/// The casts that stand between buffers and pointers until
/// `shoal-lower-buffers` removes them.

#ifndef SHOAL_TARGET_POINTERS_H
#define SHOAL_TARGET_POINTERS_H

#include "mlir/Dialect/LLVMIR/LLVMTypes.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::shoal {

inline Type getPointerType(MLIRContext *context) {
  return LLVM::LLVMPointerType::get(context);
}

/// The address of the first element of `buffer`.
inline Value toPointer(ImplicitLocOpBuilder &b, Value buffer) {
  Type pointer = getPointerType(b.getContext());
  return UnrealizedConversionCastOp::create(b, pointer, buffer).getResult(0);
}

/// The buffer of that type whose first element is at `pointer`.
inline Value toBuffer(ImplicitLocOpBuilder &b, Value pointer, Type type) {
  return UnrealizedConversionCastOp::create(b, type, pointer).getResult(0);
}

} // namespace mlir::shoal

#endif // SHOAL_TARGET_POINTERS_H
