#include "Scalars.h"
#include "Means.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/InferIntRangeInterface.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::shoal::padding {
namespace {
using Operands = ArrayRef<Element>;

/// Masks add -10,000 or less to a score in order to hide it from a softmax.
constexpr double leastMask = 1e4;
/// A number this large is a mask even where arithmetic made it.
constexpr double leastComputedMask = 1e9;

Element computedFrom(Element result, Operands operands) {
  for (const Element &operand : operands)
    result.inherit(operand);
  return result;
}

Element computedNumber(Number number, Operands operands) {
  Element result = computedFrom(Element::ofNumber(number), operands);
  result.isFill = std::abs(number.real()) >= leastComputedMask;
  return result;
}

Element unknown(Operands operands) {
  Element result = computedFrom({}, operands);
  result.mayBeNan = !llvm::all_of(operands, std::mem_fn(&Element::isFinite));
  return result;
}

double getReal(const Element &known) {
  return known.number ? known.number->real() : static_cast<double>(known.low);
}

ConstantIntRanges getRange(const Element &element, Type type) {
  unsigned width = ConstantIntRanges::getStorageBitwidth(type);
  auto fit = [&](int64_t bound) {
    return APInt(64, bound, true).truncSSat(width);
  };
  return ConstantIntRanges::fromSigned(fit(element.low), fit(element.high));
}

/// Whether combining `other` with `x` gives `other`.
bool isNeutral(Kind kind, const Element &x, const Element &other, Type type) {
  if (kind == Kind::Add || kind == Kind::Or)
    return x.is(0);
  if (kind == Kind::Mul || kind == Kind::And)
    return x.is(kind == Kind::Mul ? 1 : -1);
  if (kind == Kind::UMax)
    return getRange(x, type).umax().ule(getRange(other, type).umin());
  if (kind == Kind::UMin)
    return getRange(x, type).umin().uge(getRange(other, type).umax());
  bool isMax = kind == Kind::Max;
  if (x.isFill && !other.isKnown() && (isMax ? getReal(x) < 0 : getReal(x) > 0))
    return true;
  if (type.isIntOrIndex()) {
    ConstantIntRanges own = getRange(x, type), rest = getRange(other, type);
    return isMax ? own.smax().sle(rest.smin()) : own.smin().sge(rest.smax());
  }
  if (!x.number)
    return false;
  double value = getReal(x);
  if (other.number)
    return isMax ? value <= getReal(other) : value >= getReal(other);
  return isMax ? value == -INFINITY || (value <= 0 && other.isNonNegative)
               : value == INFINITY;
}

/// Whether combining `other` with `x` gives `x`.
bool absorbs(Kind kind, const Element &x, const Element &other) {
  if (kind == Kind::Mul || kind == Kind::And)
    return x.is(0) && other.isFinite();
  return kind == Kind::Or && x.is(-1);
}

/// Whether adding a float that is not known leaves `x` as good as unchanged.
bool swamps(const Element &x, const Element &other) {
  return x.number && !other.number && other.isFinite() &&
         (!x.isFinite() || x.isFill);
}

std::optional<Kind> getKind(Operation *op) {
  using namespace arith;
  return TypeSwitch<Operation *, std::optional<Kind>>(op)
      .Case<AddFOp, AddIOp, complex::AddOp>([](auto) { return Kind::Add; })
      .Case<MulFOp, MulIOp, complex::MulOp>([](auto) { return Kind::Mul; })
      .Case<MaximumFOp, MaxNumFOp, MaxSIOp>([](auto) { return Kind::Max; })
      .Case<MinimumFOp, MinNumFOp, MinSIOp>([](auto) { return Kind::Min; })
      .Case([](MaxUIOp) { return Kind::UMax; })
      .Case([](MinUIOp) { return Kind::UMin; })
      .Case([](AndIOp) { return Kind::And; })
      .Case([](OrIOp) { return Kind::Or; })
      .Default([](Operation *) { return std::nullopt; });
}

Element negate(const Element &x) {
  Element result = x.number ? computedNumber(-*x.number, x) : unknown(x);
  result.isFill |= x.isFill;
  result.total = x.total;
  return result;
}

Element multiply(Operation *op, const Element &a, const Element &b) {
  Element result = combine(Kind::Mul, a, b, op->getResult(0).getType());
  for (const Element *factor : {&a, &b})
    if (factor->number && !factor->is(0) && !factor->total)
      noteFactor(result, std::abs(*factor->number), op);
  return result;
}

Element divide(Operation *op, const Element &a, const Element &b) {
  Element result = unknown({a, b});
  if (a.number && b.number)
    result = computedNumber(b.number->imag() == 0 && a.number->imag() == 0
                                ? Number(getReal(a) / getReal(b))
                                : Number(*a.number / *b.number),
                            {a, b});
  else if (b.is(0))
    result.mayBeNan = true;
  else if (a.is(0) && b.isFinite())
    result = a;
  else if (b.number && std::isinf(getReal(b)) && a.isFinite())
    result = computedNumber(0.0, {a, b});
  result.isNonNegative |= a.isNonNegative && b.isNonNegative;
  result.total = b.total ? Total() : a.total;
  if (b.number && !b.is(0) && b.isFinite()) {
    result.terms = a.terms / getReal(b);
    noteDivision(result, getReal(b), op);
  }
  return result;
}

Element choose(const Element &condition, const Element &a, const Element &b) {
  if (!condition.isKnown())
    return computedFrom(a.join(b), condition);
  Element chosen = condition.is(0) ? b : a;
  chosen.isFill |= chosen.isKnown() && !chosen.padded &&
                   std::abs(getReal(chosen)) >= leastMask;
  return computedFrom(chosen, condition);
}

Element compareFloats(arith::CmpFOp op, const Element &a, const Element &b) {
  // Beside an infinity or a NaN, zero stands for any finite number.
  auto decides = [](const Element &x, const Element &other) {
    return x.number && (other.number || (!x.isFinite() && other.isFinite()));
  };
  if (!decides(a, b) && !decides(b, a))
    return computedFrom({}, {a, b});
  auto get = [](const Element &x) {
    return APFloat(x.number ? getReal(x) : 0);
  };
  int64_t holds =
      -int64_t(applyCmpPredicate(op.getPredicate(), get(a), get(b)));
  return computedFrom(Element::ofInteger(holds, holds), {a, b});
}

/// The value of an op of `math`, or of a cast, on one known real number.
std::optional<double> apply(StringRef name, double x) {
  using Function = double (*)(double);
  Function function =
      llvm::StringSwitch<Function>(name)
          .Cases({"absf", "abs"}, std::fabs)
          .Case("sqrt", std::sqrt)
          .Case("rsqrt", [](double y) { return 1 / std::sqrt(y); })
          .Case("exp", std::exp)
          .Case("exp2", std::exp2)
          .Case("expm1", std::expm1)
          .Case("log", std::log)
          .Case("log2", std::log2)
          .Case("log10", std::log10)
          .Case("log1p", std::log1p)
          .Case("cos", std::cos)
          .Case("cosh", std::cosh)
          .Case("tanh", std::tanh)
          .Case("acos", std::acos)
          .Case("acosh", std::acosh)
          .Case("atanh", std::atanh)
          .Default(nullptr);
  if (function)
    return function(x);
  constexpr StringLiteral keepingZero[] = {
      "sin",  "sinh",  "tan",  "asin",  "asinh", "atan",      "erf",
      "cbrt", "floor", "ceil", "trunc", "round", "roundeven", "conj"};
  if (x == 0 && llvm::is_contained(keepingZero, name))
    return 0;
  return std::nullopt;
}

Element applyFunction(Operation *op, Operands x) {
  bool isReal = llvm::all_of(x, [](const Element &one) {
    return one.number ? one.number->imag() == 0 : one.isKnown();
  });
  if (isReal && isa<math::PowFOp, math::FPowIOp>(op))
    return computedNumber(std::pow(getReal(x[0]), getReal(x[1])), x);
  if (isReal && isa<math::Atan2Op>(op) && getReal(x[1]) > 0)
    return computedNumber(std::atan2(getReal(x[0]), getReal(x[1])), x);
  if (isa<math::CopySignOp, arith::RemFOp>(op) && x[0].is(0) &&
      !(isa<arith::RemFOp>(op) && x[1].is(0)))
    return x[0];
  if (isReal && x.size() == 1)
    if (auto value = apply(op->getName().stripDialect(), getReal(x[0])))
      return computedNumber(*value, x);
  Element result = unknown(x);
  result.wasDivided = false;
  result.mayBeNan |= isa<math::PowFOp, math::FPowIOp>(op)
                         ? x[0].is(0) && x[0].padded
                         : isa<arith::RemFOp>(op) && x[1].is(0);
  result.isNonNegative = isa<math::AbsFOp, math::ExpOp, math::Exp2Op,
                             math::SqrtOp, math::RsqrtOp, complex::AbsOp>(op);
  return result;
}

Element takePart(const Element &x, Copy::Part part) {
  bool isReal = part == Copy::Part::Real;
  Element result =
      x.number ? computedNumber(isReal ? x.number->real() : x.number->imag(), x)
               : unknown(x);
  result.copy = {x.copy.value, part};
  result.total = x.total;
  return result;
}

Element joinParts(const Element &real, const Element &imaginary) {
  Element result = unknown({real, imaginary});
  if (real.number && imaginary.number)
    result =
        computedNumber({getReal(real), getReal(imaginary)}, {real, imaginary});
  if (real.copy == Copy{imaginary.copy.value, Copy::Part::Real} &&
      imaginary.copy.part == Copy::Part::Imaginary)
    result.copy = {real.copy.value};
  result.total = real.total;
  return result;
}

Element convert(Operation *op, const Element &x) {
  Type type = op->getResult(0).getType();
  Element result = unknown(x);
  if (x.is(0)) {
    result = computedFrom(Element::ofZero(type), x);
  } else if (isa<arith::ExtFOp, arith::TruncFOp>(op)) {
    result = x;
  } else if (x.isKnown() && isa<arith::SIToFPOp, arith::UIToFPOp>(op)) {
    APInt value = getRange(x, op->getOperand(0).getType()).smin();
    result = computedNumber(value.roundToDouble(isa<arith::SIToFPOp>(op)), x);
  }
  result.terms = x.terms;
  result.mayBeNan &= !type.isIntOrIndex();
  result.isNonNegative |= isa<arith::UIToFPOp>(op);
  result.total = x.total;
  return result;
}

/// The position of an integer that did not wrap, from those of its operands.
Position getPosition(Operation *op, Operands x) {
  if (isa<CastOpInterface>(op))
    return x[0].position;
  if (!isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op))
    return {};
  bool isLeft = bool(x[0].position);
  Position position = x[!isLeft].position;
  int64_t constant = x[isLeft].low;
  if (!position || !x[isLeft].isKnown() || !llvm::isInt<48>(constant))
    return {};
  if (isa<arith::SubIOp>(op) && !isLeft)
    return {position.axis, -position.stride, constant - position.offset};
  if (!isa<arith::MulIOp>(op))
    position.offset += isa<arith::AddIOp>(op) ? constant : -constant;
  else if (llvm::MulOverflow(position.stride, constant, position.stride) ||
           llvm::MulOverflow(position.offset, constant, position.offset))
    return {};
  return llvm::isInt<20>(position.stride) && llvm::isInt<60>(position.offset)
             ? position
             : Position();
}

Element inferRange(InferIntRangeInterface op, Operands x, Split split) {
  SmallVector<ConstantIntRanges, 2> ranges;
  for (auto [element, type] : llvm::zip_equal(x, op->getOperandTypes()))
    ranges.push_back(getRange(element, type));
  Element result = computedFrom({}, x);
  op.inferResultRanges(ranges, [&](Value, const ConstantIntRanges &range) {
    result.low = range.smin().getSExtValue();
    result.high = range.smax().getSExtValue();
  });
  if (isa<CastOpInterface>(*op))
    result.total = x[0].total;
  // The position holds if it gives the same range, so that nothing wrapped.
  if (Position position = getPosition(op, x)) {
    Element placed = result;
    placed.position = position;
    const Element &from = x[!x[0].position];
    auto getIndex = [&](int64_t value) {
      return (value - from.position.offset) / from.position.stride;
    };
    confine(placed, getIndex(from.low), getIndex(from.high));
    if (placed.low == result.low && placed.high == result.high)
      result = placed;
  }
  if (isa<arith::CmpIOp>(*op) && !result.isKnown() &&
      bool(x[0].position) != bool(x[1].position)) {
    const Element &bound = x[bool(x[0].position)];
    for (int64_t threshold : {bound.low, bound.high})
      if (llvm::isInt<60>(threshold))
        for (int64_t beyond : {0, 1})
          splitAtValue(either(x[0].position, x[1].position), threshold + beyond,
                       split);
  }
  return result;
}

/// The result, if one operand decides it.
std::optional<Element> simplify(Kind kind, const Element &a, const Element &b,
                                Type type) {
  for (auto [x, other] : {std::pair(&a, &b), std::pair(&b, &a)})
    if (absorbs(kind, *x, *other) && !(absorbs(kind, *other, *x) && x->leak))
      return *x;
  for (auto [x, other] : {std::pair(&b, &a), std::pair(&a, &b)}) {
    if (!isNeutral(kind, *x, *other, type))
      continue;
    Element result = computedFrom(*other, *x);
    result.total = either(result.total, x->total);
    return result;
  }
  return std::nullopt;
}

/// A sum stays one when it is scaled, or added to another or to a constant.
Total getTotal(Kind kind, const Element &a, const Element &b) {
  bool both = a.total && b.total;
  if (kind == Kind::Mul
          ? !both
          : kind == Kind::Add && (both || a.isKnown() || b.isKnown()))
    return either(a.total, b.total);
  return {};
}

} // namespace

void splitAtValue(Position position, int64_t threshold, Split split) {
  int64_t distance = threshold - position.offset;
  split(position.axis,
        position.stride > 0
            ? llvm::divideCeilSigned(distance, position.stride)
            : llvm::divideFloorSigned(distance, position.stride) + 1);
}

void confine(Element &element, int64_t first, int64_t last) {
  Position position = element.position;
  std::tie(element.low, element.high) =
      std::minmax({position.offset + position.stride * first,
                   position.offset + position.stride * last});
}

Element combine(Kind kind, const Element &a, const Element &b, Type type) {
  if (std::optional<Element> result = simplify(kind, a, b, type))
    return *result;
  Element result = unknown({a, b});
  bool isSum = kind == Kind::Add;
  if (a.number && b.number && (isSum || kind == Kind::Mul))
    result = computedNumber(isSum                  ? *a.number + *b.number
                            : isa<FloatType>(type) ? getReal(a) * getReal(b)
                                                   : *a.number * *b.number,
                            {a, b});
  else if (isSum && (swamps(a, b) || swamps(b, a)))
    result = computedFrom(a.number ? a : b, {a, b});
  else
    result.isNonNegative = kind == Kind::Max
                               ? a.isNonNegative || b.isNonNegative
                               : a.isNonNegative && b.isNonNegative;
  result.copy = {};
  result.total = getTotal(kind, a, b);
  if (isSum && !result.total)
    result.wasDivided = a.wasDivided && b.wasDivided;
  return result;
}

Element evaluate(Operation *op, Operands x, Split split) {
  Type type = op->getResult(0).getType();
  if (Attribute constant; matchPattern(op, m_Constant(&constant)))
    return Element::ofConstant(constant);
  if (auto apply = dyn_cast<affine::AffineApplyOp>(op);
      apply && apply.getMap().isIdentity())
    return x[0];
  if (isa<arith::SelectOp>(op))
    return choose(x[0], x[1], x[2]);
  std::optional<Kind> kind = getKind(op);

  if (auto integers = dyn_cast<InferIntRangeInterface>(op);
      integers && type.isIntOrIndex() && op->getNumResults() == 1) {
    if (auto result = kind ? simplify(*kind, x[0], x[1], type) : std::nullopt)
      return *result;
    Element result = inferRange(integers, x, split);
    if (kind)
      result.total = getTotal(*kind, x[0], x[1]);
    if (isa<arith::DivSIOp, arith::DivUIOp, arith::FloorDivSIOp>(op) &&
        x[1].isKnown()) {
      result.total = x[0].total;
      noteDivision(result, getReal(x[1]), op);
    }
    return result;
  }
  if (kind) {
    Element result = kind == Kind::Mul ? multiply(op, x[0], x[1])
                                       : combine(*kind, x[0], x[1], type);
    result.isNonNegative |=
        isa<arith::MulFOp>(op) && op->getOperand(0) == op->getOperand(1);
    return result;
  }
  using namespace arith;
  return TypeSwitch<Operation *, Element>(op)
      .Case<NegFOp, complex::NegOp>([&](auto) { return negate(x[0]); })
      .Case<SubFOp, complex::SubOp>(
          [&](auto) { return combine(Kind::Add, x[0], negate(x[1]), type); })
      .Case<DivFOp, complex::DivOp>(
          [&](auto) { return divide(op, x[0], x[1]); })
      .Case([&](math::FmaOp) {
        return combine(Kind::Add, x[2], multiply(op, x[0], x[1]), type);
      })
      .Case([&](CmpFOp compare) { return compareFloats(compare, x[0], x[1]); })
      .Case([&](complex::ReOp) { return takePart(x[0], Copy::Part::Real); })
      .Case(
          [&](complex::ImOp) { return takePart(x[0], Copy::Part::Imaginary); })
      .Case([&](complex::CreateOp) { return joinParts(x[0], x[1]); })
      .Case([&](CastOpInterface) { return convert(op, x[0]); })
      .Default([&](Operation *) {
        return type.isIntOrIndex() ? computedFrom({}, x) : applyFunction(op, x);
      });
}

} // namespace mlir::shoal::padding
