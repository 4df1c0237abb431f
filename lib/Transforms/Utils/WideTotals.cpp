#include "WideTotals.h"
#include "Kernels.h"

namespace mlir::shoal {

bool hasF32Parts(Type type) {
  auto pair = dyn_cast<ComplexType>(type);
  return (pair ? pair.getElementType() : type).isF32();
}

Type getTypeInF64(Type narrow) {
  Type f64 = Float64Type::get(narrow.getContext());
  return isa<ComplexType>(narrow) ? ComplexType::get(f64) : f64;
}

Value toF64(ImplicitLocOpBuilder &b, Value narrow) {
  return convertElements(b, b.getLoc(), narrow, getTypeInF64(narrow.getType()));
}

Value toF32(ImplicitLocOpBuilder &b, Value wide) {
  Type f32 = b.getF32Type();
  return convertElements(
      b, b.getLoc(), wide,
      isa<ComplexType>(wide.getType()) ? ComplexType::get(f32) : f32);
}

Value addInF64(ImplicitLocOpBuilder &b, Value wide, Value narrow) {
  Value term = toF64(b, narrow);
  if (isa<ComplexType>(wide.getType()))
    return complex::AddOp::create(b, wide, term);
  return arith::AddFOp::create(b, wide, term);
}

Value createEmptySum(ImplicitLocOpBuilder &b, Type narrow) {
  Value zero = arith::ConstantOp::create(b, b.getF32FloatAttr(-0.0F));
  if (isa<ComplexType>(narrow))
    return complex::CreateOp::create(b, narrow, zero, zero);
  return zero;
}

} // namespace mlir::shoal
