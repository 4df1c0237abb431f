#include "shoal/Dialect/Shoal/BufferBuilder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::shoal {

Value BufferBuilder::index(int64_t value) {
  return arith::ConstantIndexOp::create(*this, value);
}

Value BufferBuilder::scale(Value value, int64_t factor) {
  return createOrFold<arith::MulIOp>(value, index(factor));
}

Value BufferBuilder::allocate(ShapedType like) {
  return memref::AllocOp::create(*this, getContiguousType(like));
}

Value BufferBuilder::view(Value buffer, MemRefType type, Value bytes) {
  if (!bytes && buffer.getType() == type)
    return buffer;
  return createOrFold<ViewOp>(type, buffer, bytes ? bytes : index(0));
}

Value BufferBuilder::viewAs(Value buffer, ShapedType like) {
  return view(buffer, getContiguousType(like));
}

Value BufferBuilder::makeContiguous(Value buffer) {
  if (isContiguous(getMemRefType(buffer)))
    return buffer;
  Value packed = allocate(getMemRefType(buffer));
  copy(buffer, packed);
  return packed;
}

void BufferBuilder::copy(Value from, Value to) {
  if (getMemRefType(from).getNumElements() != 0)
    linalg::CopyOp::create(*this, from, to);
}

} // namespace mlir::shoal
