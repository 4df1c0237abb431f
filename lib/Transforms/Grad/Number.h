/// \file
/// Formulas on scalars, written as C++.

#ifndef SHOAL_TRANSFORMS_GRAD_NUMBER_H
#define SHOAL_TRANSFORMS_GRAD_NUMBER_H

#include "Transforms/Utils/Kernels.h"

namespace mlir::shoal {

/// A float or complex scalar, whose operators build ops.
class Number {
public:
  Number(ImplicitLocOpBuilder &builder, Value value)
      : builder(&builder), value(value) {}

  // NOLINTNEXTLINE(google-explicit-constructor)
  operator Value() const { return value; }

  /// A real constant of this number's type.
  Number like(double real) const {
    Type type = value.getType();
    auto pair = dyn_cast<ComplexType>(type);
    auto part = [&](double x) -> Attribute {
      return builder->getFloatAttr(pair ? pair.getElementType() : type, x);
    };
    Attribute attr =
        pair ? builder->getArrayAttr({part(real), part(0)}) : part(real);
    return {*builder, createScalar(*builder, builder->getLoc(), type, attr)};
  }

  /// Applies `Op` to this number and `others`.
  template <typename Op, typename... Others>
  Number apply(Others... others) const {
    return {*builder, Op::create(*builder, value, Value(others)...)};
  }
  /// The same with an op for each of the two kinds of number.
  template <typename RealOp, typename ComplexOp, typename... Others>
  Number either(Others... others) const {
    return isComplex() ? apply<ComplexOp>(others...) : apply<RealOp>(others...);
  }

  Number conjugate() const {
    return isComplex() ? apply<complex::ConjOp>() : *this;
  }
  Value compare(arith::CmpFPredicate predicate, Number other) const {
    return arith::CmpFOp::create(*builder, predicate, value, other.value);
  }
  Value isZero() const {
    if (isComplex())
      return apply<complex::EqualOp>(like(0));
    return compare(arith::CmpFPredicate::OEQ, like(0));
  }
  Value isNan() const { return compare(arith::CmpFPredicate::UNO, *this); }
  /// Whether this is one of the numbers that make `extremum` what it is, if any
  /// NaN makes that a NaN.
  Value attains(Number extremum) const {
    Value equals = compare(arith::CmpFPredicate::OEQ, extremum);
    return arith::OrIOp::create(*builder, equals, isNan());
  }
  /// This number if `condition` holds, and else `other` or zero.
  Number where(Value condition, Number other) const {
    return {*builder,
            arith::SelectOp::create(*builder, condition, value, other.value)};
  }
  Number where(Value condition) const { return where(condition, like(0)); }
  /// A divisor for a quotient that is dropped where this is zero. A zero would
  /// still put NaN into the next derivative.
  Number orOne() const { return like(1).where(isZero(), *this); }

  Number operator-() const { return either<arith::NegFOp, complex::NegOp>(); }
  Number operator+(Number y) const {
    return either<arith::AddFOp, complex::AddOp>(y);
  }
  Number operator-(Number y) const {
    return either<arith::SubFOp, complex::SubOp>(y);
  }
  Number operator*(Number y) const {
    return either<arith::MulFOp, complex::MulOp>(y);
  }
  Number operator/(Number y) const {
    return either<arith::DivFOp, complex::DivOp>(y);
  }
  Number operator+(double y) const { return *this + like(y); }
  Number operator-(double y) const { return *this - like(y); }
  Number operator*(double y) const { return *this * like(y); }
  friend Number operator-(double x, Number y) { return y.like(x) - y; }

private:
  bool isComplex() const { return isa<ComplexType>(value.getType()); }

  ImplicitLocOpBuilder *builder;
  Value value;
};

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_GRAD_NUMBER_H
