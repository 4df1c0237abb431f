/// \file
/// Making and recognising kernels: `linalg.generic` ops on static tensors.

#ifndef SHOAL_TRANSFORMS_UTILS_KERNELS_H
#define SHOAL_TRANSFORMS_UTILS_KERNELS_H

// These include every dialect that the compute passes create ops of.
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::shoal {

/// An operand of a kernel, and the element of it that each iteration takes.
struct MappedTensor {
  Value tensor;
  AffineMap map;
};

Value createEmpty(OpBuilder &builder, Location loc, Type tensorType);

/// Makes a kernel with one loop per dimension of its one, fresh, result.
/// `compute` makes an element of that from those of the inputs.
Value createKernel(OpBuilder &builder, Location loc, Type tensorType,
                   ArrayRef<MappedTensor> inputs,
                   function_ref<Value(OpBuilder &, ValueRange)> compute);

/// Applies `each` to a real scalar, or to both parts of a complex one.
Value mapParts(OpBuilder &builder, Location loc, Value scalar,
               function_ref<Value(Value)> each);

/// Converts a scalar, or each element of a tensor. Integers count as signed.
Value convertElements(OpBuilder &builder, Location loc, Value value,
                      Type element);

Value createFill(OpBuilder &builder, Location loc, Type tensorType,
                 Value element);
/// The scalar that `tensor` is filled with, or null.
Value getFillValue(Value tensor);

/// Makes a constant of an integer, float or complex type.
Value createScalar(OpBuilder &builder, Location loc, Type type,
                   Attribute value);
/// Makes a scalar or a splat constant with no bit set.
Value createZero(OpBuilder &builder, Location loc, Type type);

/// Makes the `index` from 0 to `last` that is nearest to `index`.
Value createClamp(OpBuilder &builder, Location loc, Value index,
                  OpFoldResult last);

void setIndexingMap(linalg::GenericOp kernel, OpOperand &operand,
                    AffineMap map);
/// The operands of `op`, and then what its regions use from outside.
SetVector<Value> getInputs(Operation *op);

/// Whether the kernel writes all of `output`, and needs no value in it.
bool isFresh(linalg::GenericOp kernel, OpOperand &output);
/// Whether each iteration makes one element of each result, all of them fresh.
bool isElementwise(linalg::GenericOp kernel);
/// Whether redoing the kernel in each user costs less than storing its result:
/// it is a fill, broadcast, transpose or iota, perhaps with widening casts.
bool isFree(linalg::GenericOp kernel);
/// Whether an op of a kernel's body takes about one instruction.
bool isCheap(Operation &op);
constexpr unsigned maxCheapOps = 4;
/// Whether the body is a few such ops.
bool isCheap(linalg::GenericOp kernel);
int64_t countIterations(linalg::GenericOp kernel);

/// Applies `patterns` to the function until none matches, folding and removing
/// dead code on the way. Returns whether that changed anything.
bool rewriteGreedily(func::FuncOp function, RewritePatternSet patterns);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_UTILS_KERNELS_H
