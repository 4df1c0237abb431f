/// \file
/// The tensors and buffers that programs may use, and their sizes.

#ifndef SHOAL_DIALECT_SHOAL_TYPES_H
#define SHOAL_DIALECT_SHOAL_TYPES_H

#include "shoal/Runtime/Image/ElementType.h"

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Diagnostics.h"

namespace mlir::shoal {

namespace runtime = ::shoal::runtime;

/// The most elements in one tensor, and the most dimensions.
constexpr int64_t maxElements = int64_t(1) << 40;
constexpr int64_t maxDimensions = 32;

/// Returns how the runtime knows `type`, or null if tensors cannot hold it.
const runtime::ElementType *getRuntimeType(Type type);

/// Checks that `type` has a static shape within the limits, and an element
/// type that tensors can hold. The sizes below are defined for such types.
LogicalResult verifyShapedType(ShapedType type,
                               function_ref<InFlightDiagnostic()> emitError);

/// The bytes that one element takes in memory.
int64_t getElementBytes(Type elementType);
/// The bytes of all elements, without the gaps of a strided buffer.
int64_t getBytes(ShapedType type);

/// Whether `type` is a memref that one pointer can stand for: its shape and
/// strides are static, no stride is negative, and its offset is zero.
bool isBuffer(Type type);
/// The distance in elements between neighbours along each dimension.
SmallVector<int64_t> getStrides(MemRefType buffer);
/// Whether the elements lie in row-major order with no gaps.
bool isContiguous(MemRefType buffer);
/// The bytes from the start of the first element to the end of the last.
int64_t getExtentBytes(MemRefType buffer);
/// Returns a buffer type, with the identity layout if it is contiguous.
MemRefType getBufferType(ArrayRef<int64_t> shape, Type elementType,
                         ArrayRef<int64_t> strides);

} // namespace mlir::shoal

#endif // SHOAL_DIALECT_SHOAL_TYPES_H
