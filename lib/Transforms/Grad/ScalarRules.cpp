/// \file
/// The derivatives of the `arith`, `math` and `complex` ops on scalars. The
/// cotangent of a complex number holds those of its two parts.

#include "Number.h"
#include "Rules.h"

#include "shoal/Dialect/Shoal/Precision.h"

#include <limits>
#include <numbers>

namespace mlir::shoal {
namespace {
using Predicate = arith::CmpFPredicate;

/// What the formula for one operand's cotangent may use: the result `y` and its
/// cotangent `d`, the operand `x`, and the `other` operand of two.
struct Terms {
  ImplicitLocOpBuilder &builder;
  Operation *op;
  unsigned position;
  Number d, x, other, y;
};

using Formula = Value (*)(const Terms &);

/// With `isWide`, f16 and bf16 are computed in f32.
template <Formula formula, bool isWide>
LogicalResult applyFormula(Operation *op, LocalGrad &step) {
  TensorBuilder &builder = step.builder;
  auto number = [&](Value value) {
    return Number(builder, isWide ? widen(builder, value) : value);
  };
  Value result = op->getResult(0);
  for (auto [position, operand] : llvm::enumerate(op->getOperands())) {
    if (!step.isActive(operand))
      continue;
    Value other = op->getOperand(position == 0 && op->getNumOperands() > 1);
    if (Value term = formula({builder, op, static_cast<unsigned>(position),
                              number(step.get(result)), number(operand),
                              number(other), number(result)}))
      step.add(operand, term);
  }
  return success();
}

/// For a formula that rounds at most once.
template <Formula formula, typename... Ops>
void attach(MLIRContext *context) {
  attachLocalRule<applyFormula<formula, false>, Ops...>(context);
}

/// For one whose steps could overflow or lose digits in 16 bits.
template <Formula formula, typename... Ops>
void attachWide(MLIRContext *context) {
  attachLocalRule<applyFormula<formula, true>, Ops...>(context);
}

Value flat(const Terms &) { return nullptr; }
Value sum(const Terms &t) { return t.d; }
Value negation(const Terms &t) { return -t.d; }
Value difference(const Terms &t) { return t.position == 0 ? t.d : -t.d; }

Value product(const Terms &t) {
  if (t.position == 2)
    return t.d;
  Value term = t.d * t.other.conjugate();
  if (hasFullPrecision(t.op))
    setFullPrecision(term.getDefiningOp());
  return term;
}

Value quotient(const Terms &t) {
  if (t.position == 0)
    return t.d / t.other.conjugate();
  return -(t.d / t.x.conjugate() * t.y.conjugate());
}

Value remainder(const Terms &t) {
  if (t.position == 0)
    return t.d;
  return t.d * ((t.y - t.other) / t.x).apply<math::RoundOp>();
}

/// Equal operands share the cotangent evenly.
Number shareIfTied(const Terms &t) {
  return (t.d * 0.5).where(t.x.compare(Predicate::OEQ, t.other), t.d);
}

template <Predicate wins>
Value extremum(const Terms &t) {
  return shareIfTied(t).where(t.x.compare(wins, t.other));
}

/// An operand that is not a number is passed over.
Value numberExtremum(const Terms &t) {
  return shareIfTied(t).where(t.x.compare(Predicate::OEQ, t.y));
}

Value clamp(const Terms &t) {
  auto reaches = [&](unsigned position) {
    return t.y.compare(Predicate::UEQ, {t.builder, t.op->getOperand(position)});
  };
  Number rest = t.d;
  for (unsigned earlier : llvm::seq(t.position))
    rest = t.d.like(0).where(reaches(earlier), rest);
  return rest.where(reaches(t.position));
}

Value selection(const Terms &t) {
  Value condition = t.op->getOperand(0);
  return t.position == 1 ? t.d.where(condition)
                         : t.d.like(0).where(condition, t.d);
}

template <typename Back>
Value conversion(const Terms &t) {
  return Back::create(t.builder, Value(t.x).getType(), Value(t.d));
}

Number signOf(Number x) { return x.like(1).apply<math::CopySignOp>(x); }

Value magnitude(const Terms &t) {
  return t.d.like(0).where(t.x.isZero(), t.d * signOf(t.x));
}

Value signCopy(const Terms &t) {
  return t.position == 0
             ? Value(Number(t.builder, magnitude(t)) * signOf(t.other))
             : nullptr;
}

Number logOf(Number x) { return x.either<math::LogOp, complex::LogOp>(); }

/// x ** 0 and 0 ** x are flat, though their formulas may give NaN.
Value realPower(const Terms &t) {
  Number one = t.x.like(1);
  if (t.position == 1) {
    Number base = t.other.orOne().where(
        t.x.compare(Predicate::OGE, t.x.like(0)), t.other);
    return t.d * t.y * logOf(base);
  }
  // Elsewhere the formula holds at x ** 0, and so does its derivative.
  Value isTiny = t.x.apply<math::AbsFOp>().compare(
      Predicate::ULT, t.x.like(std::numeric_limits<float>::min()));
  Value isFlat = arith::AndIOp::create(t.builder, t.other.isZero(), isTiny);
  return t.d * t.other *
         t.x.apply<math::PowFOp>(one.where(isFlat, t.other - 1));
}

Value integerPower(const Terms &t) {
  Value count = t.other;
  Number exponent(t.builder, arith::SIToFPOp::create(
                                 t.builder, Value(t.x).getType(), count));
  Value one = createScalar(t.builder, t.op->getLoc(), count.getType(),
                           t.builder.getOneAttr(count.getType()));
  Value lower = arith::SubIOp::create(t.builder, count, one).getResult();
  Number slope = exponent * t.x.apply<math::FPowIOp>(lower);
  return t.d * t.d.like(0).where(exponent.isZero(), slope);
}

Value complexPower(const Terms &t) {
  if (t.position == 1)
    return t.d * (t.y * logOf(t.other.orOne())).conjugate();
  Number lower = t.x.like(1).where(t.other.isZero(), t.other - 1);
  return t.d * (t.other * t.x.apply<complex::PowOp>(lower)).conjugate();
}

Value angle2(const Terms &t) {
  Number square = t.x * t.x + t.other * t.other;
  Number slope = t.other / square.orOne();
  return t.d * (t.position == 0 ? slope : -slope).conjugate();
}

Number makeComplex(const Terms &t, Number real, Number imaginary) {
  Type type = ComplexType::get(Value(real).getType());
  return {t.builder,
          complex::CreateOp::create(t.builder, type, real, imaginary)};
}

Number re(Number x) { return x.apply<complex::ReOp>(); }
Number im(Number x) { return x.apply<complex::ImOp>(); }

Value pairing(const Terms &t) { return t.position == 0 ? re(t.d) : im(t.d); }
Value realPart(const Terms &t) { return makeComplex(t, t.d, t.d.like(0)); }
Value imaginaryPart(const Terms &t) { return makeComplex(t, t.d.like(0), t.d); }
Value conjugation(const Terms &t) { return t.d.conjugate(); }

Value modulus(const Terms &t) {
  Number scale = t.d.like(0).where(t.y.isZero(), t.d / t.y.orOne());
  return makeComplex(t, re(t.x) * scale, im(t.x) * scale);
}

/// The cotangent of `t.x`, given that of its angle.
Value turn(const Terms &t, Number d) {
  Number square = re(t.x) * re(t.x) + im(t.x) * im(t.x);
  Number scale = d.like(0).where(square.isZero(), d / square.orOne());
  return makeComplex(t, -im(t.x) * scale, re(t.x) * scale);
}

Value angle(const Terms &t) { return turn(t, t.d); }
Value direction(const Terms &t) { return turn(t, im(t.d * t.y.conjugate())); }

/// A function of one operand, by its slope or else by the inverse of that.
using Slope = Number (*)(Number x, Number y);
template <Slope slope>
Value times(const Terms &t) {
  return t.d * slope(t.x, t.y).conjugate();
}
template <Slope inverse>
Value over(const Terms &t) {
  return t.d / inverse(t.x, t.y).conjugate();
}

Number sqrtOf(Number x) { return x.apply<math::SqrtOp>(); }
Number bell(Number x) {
  return (-(x * x)).apply<math::ExpOp>() * (2 * std::numbers::inv_sqrtpi);
}

void attachAlgebra(MLIRContext *context) {
  using namespace arith;
  attach<sum, AddFOp, complex::AddOp>(context);
  attach<difference, SubFOp, complex::SubOp>(context);
  attach<negation, NegFOp, complex::NegOp>(context);
  attach<product, MulFOp, math::FmaOp, complex::MulOp>(context);
  attachWide<quotient, DivFOp, complex::DivOp>(context);
  attachWide<remainder, RemFOp>(context);
  attach<extremum<Predicate::UGE>, MaximumFOp>(context);
  attach<extremum<Predicate::ULE>, MinimumFOp>(context);
  attach<numberExtremum, MaxNumFOp, MinNumFOp>(context);
  attach<clamp, math::ClampFOp>(context);
  attach<selection, SelectOp>(context);
  attach<conversion<TruncFOp>, ExtFOp>(context);
  attach<conversion<ExtFOp>, TruncFOp>(context);
  attach<magnitude, math::AbsFOp>(context);
  attach<signCopy, math::CopySignOp>(context);
  attach<flat, math::FloorOp, math::CeilOp, math::RoundOp, math::RoundEvenOp,
         math::TruncOp>(context);
  attachWide<realPower, math::PowFOp>(context);
  attachWide<integerPower, math::FPowIOp>(context);
  attachWide<angle2, math::Atan2Op, complex::Atan2Op>(context);
  attach<complexPower, complex::PowOp>(context);
  attach<pairing, complex::CreateOp>(context);
  attach<realPart, complex::ReOp>(context);
  attach<imaginaryPart, complex::ImOp>(context);
  attach<conjugation, complex::ConjOp>(context);
  attach<modulus, complex::AbsOp>(context);
  attach<angle, complex::AngleOp>(context);
  attach<direction, complex::SignOp>(context);
}

void attachFunctions(MLIRContext *context) {
  using namespace math;
  using std::numbers::ln10, std::numbers::ln2;
  using N = Number;
  attachWide<times<[](N, N y) { return y; }>, ExpOp, complex::ExpOp>(context);
  attachWide<times<[](N, N y) { return y * ln2; }>, Exp2Op>(context);
  attachWide<times<[](N, N y) { return y + 1; }>, ExpM1Op, complex::Expm1Op>(
      context);
  attachWide<over<[](N x, N) { return x; }>, LogOp, complex::LogOp>(context);
  attachWide<over<[](N x, N) { return x * ln2; }>, Log2Op>(context);
  attachWide<over<[](N x, N) { return x * ln10; }>, Log10Op>(context);
  attachWide<over<[](N x, N) { return x + 1; }>, Log1pOp, complex::Log1pOp>(
      context);
  attachWide<over<[](N, N y) { return y + y; }>, SqrtOp, complex::SqrtOp>(
      context);
  attachWide<times<[](N x, N y) { return y / x * -0.5; }>, RsqrtOp,
             complex::RsqrtOp>(context);
  attachWide<over<[](N, N y) { return y * y * 3; }>, CbrtOp>(context);
  attachWide<times<[](N x, N) { return x.either<CosOp, complex::CosOp>(); }>,
             SinOp, complex::SinOp>(context);
  attachWide<times<[](N x, N) { return -x.either<SinOp, complex::SinOp>(); }>,
             CosOp, complex::CosOp>(context);
  attachWide<times<[](N, N y) { return y * y + 1; }>, TanOp, complex::TanOp>(
      context);
  attachWide<times<[](N x, N) { return x.apply<CoshOp>(); }>, SinhOp>(context);
  attachWide<times<[](N x, N) { return x.apply<SinhOp>(); }>, CoshOp>(context);
  attachWide<times<[](N, N y) { return 1 - y * y; }>, TanhOp, complex::TanhOp>(
      context);
  attachWide<over<[](N x, N) { return sqrtOf(1 - x * x); }>, AsinOp>(context);
  attachWide<over<[](N x, N) { return -sqrtOf(1 - x * x); }>, AcosOp>(context);
  attachWide<over<[](N x, N) { return x * x + 1; }>, AtanOp>(context);
  attachWide<over<[](N x, N) { return sqrtOf(x * x + 1); }>, AsinhOp>(context);
  attachWide<over<[](N x, N) { return sqrtOf(x * x - 1); }>, AcoshOp>(context);
  attachWide<over<[](N x, N) { return 1 - x * x; }>, AtanhOp>(context);
  attachWide<times<[](N x, N) { return bell(x); }>, ErfOp>(context);
  attachWide<times<[](N x, N) { return -bell(x); }>, ErfcOp>(context);
}

} // namespace

void attachScalarRules(MLIRContext *context) {
  attachAlgebra(context);
  attachFunctions(context);
}

} // namespace mlir::shoal
