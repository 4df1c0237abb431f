#include "Transforms/Utils/Kernels.h"
#include "Transforms/Utils/OrderedFold.h"
#include "Transforms/Utils/TensorBuilder.h"
#include "shoal/Analysis/CostModel.h"
#include "shoal/Analysis/Equality.h"
#include "shoal/Analysis/Preconditions.h"
#include "shoal/Dialect/Nccl/Nccl.h"
#include "shoal/Transforms/Collectives/Passes.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_LEGALIZEKINDSPASS
#include "shoal/Transforms/Collectives/Passes.h.inc"
namespace {

using nccl::Extensions;

Type getElementType(Reduction op) {
  return op.getInput().getType().getElementType();
}

void squareFirst(Reduction op) {
  TensorBuilder builder(op);
  op->setOperand(0, builder.map(getElementType(op), op.getInput(),
                                [&](Value x) { return builder.square(x); }));
  op.setKind(Kind::Add);
}

/// A float's bits order as a signed integer once the magnitude of the negative
/// ones is inverted. Both extreme integers then stand for a NaN.
void compareAsIntegers(Reduction op) {
  TensorBuilder builder(op);
  Type element = getElementType(op);
  unsigned width = element.getIntOrFloatBitWidth();
  Type key = builder.getIntegerType(width);
  auto constant = [&](const APInt &value) -> Value {
    return arith::ConstantIntOp::create(builder, key, value);
  };
  auto invertIfNegative = [&](Value bits) -> Value {
    Value sign =
        arith::ShRSIOp::create(builder, bits, builder.scalar(key, width - 1));
    Value mask = arith::AndIOp::create(
        builder, sign, constant(APInt::getSignedMaxValue(width)));
    return arith::XOrIOp::create(builder, bits, mask);
  };
  APInt winner = op.getKind() == Kind::Max ? APInt::getSignedMaxValue(width)
                                           : APInt::getSignedMinValue(width);
  carryAs(
      op, builder, key,
      [&](Value x) -> Value {
        Value isNan =
            arith::CmpFOp::create(builder, arith::CmpFPredicate::UNO, x, x);
        Value ordered =
            invertIfNegative(arith::BitcastOp::create(builder, key, x));
        return arith::SelectOp::create(builder, isNan, constant(winner),
                                       ordered);
      },
      [&](Value x) -> Value {
        return arith::BitcastOp::create(builder, element, invertIfNegative(x));
      });
}

/// Sign extension keeps the unsigned order as well as the signed one.
void widenTo32Bits(Reduction op) {
  TensorBuilder builder(op);
  Type narrow = getElementType(op);
  Type wide =
      narrow.isInteger() ? Type(builder.getI32Type()) : builder.getF32Type();
  carryAs(
      op, builder, wide, [&](Value x) { return builder.convert(x, wide); },
      [&](Value x) { return builder.convert(x, narrow); });
}

/// NCCL's own average scales each operand first, by a 1/k that is rounded to
/// the element type, and cannot be reduced in a switch.
void sumThenDivide(Reduction op) {
  op.setKind(Kind::Add);
  Value sums = op.getResult();
  // The levels of a mean across hosts or copies need no kernel between them.
  if (sums.hasOneUse() && dependsOnOrder(op) && !op.getGroup().isRagged())
    if (auto next = dyn_cast<AllReduceOp>(*sums.user_begin());
        next && next.getKind() == Kind::Mean)
      sums = next;
  TensorBuilder builder(op);
  builder.setInsertionPointAfterValue(sums);
  Value means = buildMeans(builder, op, sums, getElementType(op));
  sums.replaceAllUsesExcept(means, means.getDefiningOp());
}

/// Whether 16-bit floats are summed in f32 sooner by the replicas themselves
/// than by a call on twice the bytes.
bool prefersOrderedFold(Reduction op, const CostModel &costs) {
  if (isa<ReduceOp>(op) || op.getGroup().isRagged())
    return false;
  CallShape call = CallShape::of(cast<Collective>(*op));
  auto getUs = [&](CallKind kind, int64_t bytes) {
    return costs.getCallUs({kind, bytes, call.group});
  };
  double foldUs = getUs(CallKind::AllToAll, call.bytes);
  if (isa<AllReduceOp>(op))
    foldUs += getUs(CallKind::AllGather, call.bytes);
  // The fold is harder to fuse and to put in a bucket, so it must gain clearly.
  constexpr double clearGain = 0.75;
  return foldUs < clearGain * getUs(call.kind, 2 * call.bytes);
}

void legalize(Reduction op, bool deterministic, const CostModel &costs) {
  Type element = getElementType(op);
  Extensions needed =
      nccl::getExtensionsFor(nccl::getKindFor(op.getKind(), element));
  auto lacks = [&](Extensions extension) {
    return !nccl::hasExtensions(op, extension);
  };
  bool rounds = !element.isIntOrIndex() && needed != Extensions::KeepNan;
  if ((deterministic && rounds && lacks(Extensions::RankOrder)) ||
      (needed == Extensions::Bitwise && lacks(needed)))
    return replace(op, buildOrderedFold(op));

  if (needed == Extensions::SquareSum && lacks(needed))
    squareFirst(op);
  if (needed == Extensions::KeepNan && lacks(needed))
    compareAsIntegers(op);
  bool lacksType = getElementType(op).isInteger(16) && lacks(Extensions::Int16);
  if (op.getKind() == Kind::Mean &&
      (lacksType || lacks(Extensions::RankOrder))) {
    // In f16 a sum can overflow, and operands that are scaled first underflow.
    if (element.isF16() && prefersOrderedFold(op, costs))
      return replace(op, buildOrderedFold(op));
    if (element.isF16())
      widenTo32Bits(op);
    sumThenDivide(op);
  }
  if (lacksType)
    widenTo32Bits(op);
}

struct LegalizeKindsPass final
    : impl::LegalizeKindsPassBase<LegalizeKindsPass> {
  using Base::Base;
  void runOnOperation() override {
    if (failed(requireReplicas(getOperation())) ||
        failed(requireTensorProgram(getOperation())))
      return signalPassFailure();
    CostModel costs = CostModel::of(getOperation());
    getOperation().walk(
        [&](Reduction op) { legalize(op, deterministic, costs); });
  }
};

} // namespace
} // namespace mlir::shoal
