#include "WideTotals.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Complex/IR/Complex.h"

namespace mlir::shoal {

template <typename CastOp>
static Value castParts(ImplicitLocOpBuilder &b, Value x, Type part) {
  auto convert = [&](Value real) -> Value {
    return CastOp::create(b, b.getLoc(), part, real);
  };
  if (!isa<ComplexType>(x.getType()))
    return convert(x);
  Value re = convert(complex::ReOp::create(b, x));
  Value im = convert(complex::ImOp::create(b, x));
  return complex::CreateOp::create(b, ComplexType::get(part), re, im);
}

bool hasF32Parts(Type type) {
  auto pair = dyn_cast<ComplexType>(type);
  return (pair ? pair.getElementType() : type).isF32();
}

Type getTypeInF64(Type narrow) {
  Type f64 = Float64Type::get(narrow.getContext());
  return isa<ComplexType>(narrow) ? ComplexType::get(f64) : f64;
}

Value toF64(ImplicitLocOpBuilder &b, Value narrow) {
  return castParts<arith::ExtFOp>(b, narrow, b.getF64Type());
}

Value toF32(ImplicitLocOpBuilder &b, Value wide) {
  return castParts<arith::TruncFOp>(b, wide, b.getF32Type());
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
