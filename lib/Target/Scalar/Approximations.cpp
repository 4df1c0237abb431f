/// \file
/// Upstream's `exp` and `log` flush denormals and its `erf` loses the sign of
/// zero, so those three are here. The coefficients are weighted minimax fits,
/// rounded to f32 one at a time.

#include "ScalarBuilder.h"

#include "mlir/Dialect/Math/Transforms/Passes.h"

#include <numbers>

namespace mlir::shoal {

using namespace arith;
using F = ScalarBuilder::F;

constexpr int mantissaBits = 23;
constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float ln2 = std::numbers::ln2_v<float>;
constexpr float ln2Rest = std::numbers::ln2 - ln2;

/// The coefficient of the highest power comes first.
static Value polynomial(ScalarBuilder &b, Value x,
                        ArrayRef<float> coefficients) {
  Value sum = b.f32(coefficients.front());
  for (float coefficient : coefficients.drop_front())
    sum = b.fma(sum, x, b.f32(coefficient));
  return sum;
}

/// Keeps a NaN.
static Value atMost(ScalarBuilder &b, Value x, float limit) {
  Value bound = b.f32(limit);
  return b.select(b.compare(F::OLT, bound, x), bound, x);
}

/// Returns e^r and n, where x = n ln 2 + r and |r| <= ln 2 / 2.
static std::pair<Value, Value> reduceExp(ScalarBuilder &b, Value x) {
  // Adding this rounds to an integer, and leaves it in the low bits.
  Value shifter = b.f32(0x1.8p23f);
  Value shifted = b.fma(x, b.f32(std::numbers::log2e_v<float>), shifter);
  Value n = b.make<SubFOp>(shifted, shifter);
  Value r = b.fma(n, b.f32(-ln2Rest), b.fma(n, b.f32(-ln2), x));
  Value power = polynomial(b, r,
                           {0.00138207432f, 0.0083686756f, 0.0416682661f,
                            0.166665211f, 0.49999994f, 1, 1});
  return {power, b.make<SubIOp>(b.toBits(shifted), b.toBits(shifter))};
}

/// x * 2^n, for an n from -126 to 127.
static Value scale(ScalarBuilder &b, Value x, Value n) {
  Value biased = b.make<AddIOp>(n, b.i32(127));
  return b.make<MulFOp>(
      x, b.bitsToF32(b.make<ShLIOp>(biased, b.i32(mantissaBits))));
}

static Value expandExp(ScalarBuilder &b, math::ExpOp op) {
  if (!op.getType().isF32())
    return {};
  // A masked softmax is full of -inf, and underflow is slow on some processors.
  Value zero = b.f32(0);
  Value vanishes = b.compare(F::OLT, op.getOperand(), b.f32(-104));
  auto [power, n] =
      reduceExp(b, b.select(vanishes, zero, atMost(b, op.getOperand(), 89)));
  // In two steps, so that the last rounds to a denormal or to infinity.
  Value half = b.make<ShRSIOp>(n, b.i32(1));
  power = scale(b, power, half);
  return b.select(vanishes, zero, scale(b, power, b.make<SubIOp>(n, half)));
}

static Value expandLog(ScalarBuilder &b, math::LogOp op) {
  if (!op.getType().isF32())
    return {};
  Value x = op.getOperand(), zero = b.f32(0), shift = b.i32(mantissaBits);
  Value denormal = b.compare(F::OLT, x, b.f32(0x1p-126f));
  Value bits =
      b.toBits(b.select(denormal, b.make<MulFOp>(x, b.f32(0x1p23f)), x));

  // x = (1 + f) * 2^n, with 1 + f from sqrt(1/2) to sqrt(2).
  Value lowest = b.toBits(b.f32(std::numbers::sqrt2_v<float> / 2));
  Value n = b.make<ShRSIOp>(b.make<SubIOp>(bits, lowest), shift);
  Value mantissa = b.bitsToF32(b.make<SubIOp>(bits, b.make<ShLIOp>(n, shift)));
  Value f = b.make<SubFOp>(mantissa, b.f32(1));
  n = b.select(denormal, b.make<SubIOp>(n, shift), n);

  Value rest = polynomial(b, f,
                          {-0.076525487f, 0.129234746f, -0.132391274f,
                           0.141780153f, -0.166090176f, 0.200021982f,
                           -0.250016004f, 0.333333224f, -0.499999881f});
  Value log = b.fma(b.make<MulFOp>(rest, f), f, f);
  log = b.fma(b.make<SIToFPOp>(x.getType(), n), b.f32(ln2), log);

  log = b.select(b.compare(F::OLT, x, b.f32(infinity)), log, x);
  log = b.select(b.compare(F::OEQ, x, zero), b.f32(-infinity), log);
  return b.select(b.compare(F::OLT, x, zero),
                  b.f32(std::numeric_limits<float>::quiet_NaN()), log);
}

static Value expandErf(ScalarBuilder &b, math::ErfOp op) {
  if (!op.getType().isF32())
    return {};
  // From 4 on, the result rounds to 1.
  Value t = atMost(b, b.make<math::AbsFOp>(op.getOperand()), 4);
  Value near =
      polynomial(b, b.make<MulFOp>(t, t),
                 {7.80680421e-05f, -0.000799783913f, 0.00518716173f,
                  -0.0268533472f, 0.112835787f, -0.37612626f, 0.128379166f});
  near = b.fma(near, t, t);

  Value logErfc =
      polynomial(b, t,
                 {-1.39613912e-05f, 0.000350583141f, -0.00375744794f,
                  0.024010025f, -0.106530838f, -0.634969532f, -0.128694341f});
  auto [power, n] = reduceExp(b, b.fma(logErfc, t, b.make<NegFOp>(t)));
  Value one = b.f32(1);
  Value far = b.make<SubFOp>(one, scale(b, power, n));
  return b.make<math::CopySignOp>(
      b.select(b.compare(F::OLT, t, one), near, far), op.getOperand());
}

void populateApproximationPatterns(RewritePatternSet &patterns) {
  patterns.add(expandWith<math::ExpOp, expandExp>);
  patterns.add(expandWith<math::LogOp, expandLog>);
  patterns.add(expandWith<math::ErfOp, expandErf>);
  populateMathPolynomialApproximationPatterns(patterns, [](StringRef name) {
    return llvm::is_contained({math::TanhOp::getOperationName(),
                               math::Log1pOp::getOperationName(),
                               math::ExpM1Op::getOperationName()},
                              name);
  });
}

} // namespace mlir::shoal
