// Floating-point arithmetic. It is done in doubles and rounded again, which is
// exact for every narrower format and every operation but the fused one.

#include "Ptx/Decode.h"
#include "Ptx/Warp.h"

#include <cfenv>

namespace shoal::sim::ptx {
namespace {

double fusedMultiplyAdd(const Lane &l) {
  double a = l.real(l.a), b = l.real(l.b), c = l.real(l.c);
  if (l.in.type.format == Format::F64)
    return std::fma(a, b, c);
  if (l.in.type.format == Format::F32)
    return std::fma(float(a), float(b), float(c));
  // The product is exact. An inexact sum is rounded to an odd last bit, so that
  // the second rounding cannot take it for a tie.
  double product = a * b, sum = product + c, part = sum - product;
  double error = (product - (sum - part)) + (c - part);
  if (std::isfinite(sum) && error != 0 && !(std::bit_cast<uint64_t>(sum) & 1))
    return std::nextafter(sum, error * INFINITY);
  return sum;
}

double keepNaN(const Lane &l, double (*choose)(double, double)) {
  double a = l.real(l.a), b = l.real(l.b);
  return std::isunordered(a, b) ? NAN : choose(a, b);
}

/// The reciprocal that this multiplies by vanishes for the largest divisors.
double approximateQuotient(const Lane &l) {
  double b = l.real(l.b);
  return l.real(l.a) * (std::abs(b) > 0x1p126 ? 0 : 1) / b;
}

/// The flushing f64 approximations read and write only the upper 32 bits.
template <typename Function>
uint64_t approximate(const Lane &l, Function function) {
  bool coarse = l.in.flush && l.in.type.format == Format::F64;
  uint64_t mask = ~uint64_t{0} << (coarse ? 32 : 0);
  return l.round(function(l.real(l.a & mask))) & mask;
}

double reciprocal(double a) { return 1 / a; }
double reciprocalRoot(double a) { return 1 / std::sqrt(a); }

uint64_t withSign(const Lane &l, uint64_t bits, uint64_t sign) {
  Format format = l.in.type.format;
  bits = l.in.flush ? flushToZero(bits, format) : bits;
  return (bits & ~signBitOf(format)) | (sign & signBitOf(format));
}

#define SHOAL_ROUNDED(...) SHOAL_LANEWISE(l.round(__VA_ARGS__))

constexpr NamedRule rules[] = {
    {"add", {3, SHOAL_ROUNDED(l.real(l.a) + l.real(l.b))}},
    {"sub", {3, SHOAL_ROUNDED(l.real(l.a) - l.real(l.b))}},
    {"mul", {3, SHOAL_ROUNDED(l.real(l.a) * l.real(l.b))}},
    {"fma", {4, SHOAL_ROUNDED(fusedMultiplyAdd(l))}},
    {"div", {3, SHOAL_ROUNDED(l.real(l.a) / l.real(l.b))}},
    {"div.full", {3, SHOAL_ROUNDED(l.real(l.a) / l.real(l.b))}},
    {"div.approx", {3, SHOAL_ROUNDED(approximateQuotient(l))}},
    {"rcp", {2, SHOAL_ROUNDED(1 / l.real(l.a))}},
    {"sqrt", {2, SHOAL_ROUNDED(std::sqrt(l.real(l.a)))}},
    {"sqrt.approx", {2, SHOAL_ROUNDED(std::sqrt(l.real(l.a)))}},
    {"rcp.approx", {2, SHOAL_LANEWISE(approximate(l, reciprocal))}},
    {"rsqrt.approx", {2, SHOAL_LANEWISE(approximate(l, reciprocalRoot))}},
    {"ex2.approx", {2, SHOAL_ROUNDED(std::exp2(l.real(l.a)))}},
    {"lg2.approx", {2, SHOAL_ROUNDED(std::log2(l.real(l.a)))}},
    {"sin.approx", {2, SHOAL_ROUNDED(std::sin(l.real(l.a)))}},
    {"cos.approx", {2, SHOAL_ROUNDED(std::cos(l.real(l.a)))}},
    {"tanh.approx", {2, SHOAL_ROUNDED(std::tanh(l.real(l.a)))}},
    {"min", {3, SHOAL_ROUNDED(minimumNumber(l.real(l.a), l.real(l.b)))}},
    {"max", {3, SHOAL_ROUNDED(maximumNumber(l.real(l.a), l.real(l.b)))}},
    {"min.NaN", {3, SHOAL_ROUNDED(keepNaN(l, minimumNumber))}},
    {"max.NaN", {3, SHOAL_ROUNDED(keepNaN(l, maximumNumber))}},
    {"abs", {2, SHOAL_LANEWISE(withSign(l, l.a, 0))}},
    {"neg", {2, SHOAL_LANEWISE(withSign(l, l.a, ~l.a))}},
    {"copysign", {3, SHOAL_LANEWISE(withSign(l, l.b, l.a))}},
};

/// The commonest instructions again, for f32 with no modifier, for speed.
template <typename Function>
constexpr Handler plainF32(Function) {
  return lanewise([](const Lane &l) {
    auto real = [](uint64_t bits) {
      return std::bit_cast<float>(uint32_t(bits));
    };
    float result = Function()(real(l.a), real(l.b), real(l.c));
    return std::isnan(result) ? 0x7fffffff : std::bit_cast<uint32_t>(result);
  });
}

constexpr NamedRule plainRules[] = {
    {"add", {3, plainF32([](float a, float b, float) { return a + b; })}},
    {"sub", {3, plainF32([](float a, float b, float) { return a - b; })}},
    {"mul", {3, plainF32([](float a, float b, float) { return a * b; })}},
    {"fma", {4, plainF32([](float a, float b, float c) {
               return std::fma(a, b, c);
             })}},
};

/// Runs the rule that `mode` indexes with the host rounding as `in` does.
void runDirected(const Instruction &in, Warp &warp, Mask lanes) {
  constexpr int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  std::fesetround(modes[static_cast<int>(in.rounding)]);
  rules[in.mode].rule.run(in, warp, lanes);
  std::fesetround(FE_TONEAREST);
}

} // namespace

std::optional<Rule> decodeFloat(Opcode &opcode, Instruction &in) {
  in.rounding = static_cast<Rounding>(
      std::max(0, opcode.takeOneOf({"rn", "rz", "rm", "rp"})));
  in.flush = opcode.take("ftz");
  in.saturate = opcode.take("sat");
  in.relu = opcode.take("relu");
  std::string name = opcode.rest();
  const NamedRule *found = findRule(rules, name);
  if (!found)
    return std::nullopt;
  in.mode = found - rules;
  if (in.rounding != Rounding::Nearest)
    return Rule{found->rule.operands, runDirected};
  const NamedRule *plain = findRule(plainRules, name);
  bool isPlain = in.type.bits == 32 && !in.flush && !in.saturate;
  return (plain && isPlain ? plain : found)->rule;
}

} // namespace shoal::sim::ptx
