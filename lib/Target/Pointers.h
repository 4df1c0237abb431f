/// \file
/// Views, and the casts that stand between buffers and pointers until
/// `shoal-lower-buffers` removes both.

#ifndef SHOAL_TARGET_POINTERS_H
#define SHOAL_TARGET_POINTERS_H

#include "shoal/Dialect/Shoal/Shoal.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMTypes.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::shoal {

/// Both kinds of view have a source and then an offset in bytes.
inline bool isView(Operation *op) {
  return isa_and_present<ViewOp, memref::ViewOp>(op);
}

/// Sees `buffer` as `type`, from the element that `indices` times `strides`
/// give.
inline Value viewElements(ImplicitLocOpBuilder &b, Value buffer,
                          ValueRange indices, ArrayRef<int64_t> strides,
                          MemRefType type) {
  int64_t bytes = getElementBytes(type.getElementType());
  Value offset = arith::ConstantIndexOp::create(b, 0);
  for (auto [index, stride] : llvm::zip_equal(indices, strides)) {
    Value step = arith::ConstantIndexOp::create(b, stride * bytes);
    offset =
        arith::AddIOp::create(b, offset, arith::MulIOp::create(b, index, step));
  }
  return ViewOp::create(b, type, buffer, offset);
}

inline Type getPointerType(MLIRContext *context) {
  return LLVM::LLVMPointerType::get(context);
}

/// The address of the first element of a buffer. A scalar stays as it is.
inline Value toPointer(ImplicitLocOpBuilder &b, Value value) {
  if (!isa<MemRefType>(value.getType()))
    return value;
  Type pointer = getPointerType(b.getContext());
  return UnrealizedConversionCastOp::create(b, pointer, value).getResult(0);
}

inline SmallVector<Value> toPointers(ImplicitLocOpBuilder &b,
                                     ValueRange values) {
  return llvm::map_to_vector(values, [&](Value v) { return toPointer(b, v); });
}

/// The buffer of that type whose first element is at `pointer`.
inline Value toBuffer(ImplicitLocOpBuilder &b, Value pointer, Type type) {
  return UnrealizedConversionCastOp::create(b, type, pointer).getResult(0);
}

} // namespace mlir::shoal

#endif // SHOAL_TARGET_POINTERS_H
