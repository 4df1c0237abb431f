#include "OrderedFold.h"
#include "TensorBuilder.h"
#include "shoal/Dialect/Nccl/Nccl.h"
#include "shoal/Transforms/Passes.h"

#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_LEGALIZEKINDSPASS
#include "shoal/Transforms/Passes.h.inc"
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
void widenToI32(Reduction op) {
  TensorBuilder builder(op);
  Type narrow = getElementType(op), wide = builder.getI32Type();
  Value k = op.getKind() == Kind::Mean ? builder.groupSize(op, wide) : nullptr;
  if (k)
    op.setKind(Kind::Add);
  auto extend = [&](Value x) -> Value {
    return arith::ExtSIOp::create(builder, wide, x);
  };
  auto truncate = [&](Value x) -> Value {
    return arith::TruncIOp::create(builder, narrow, x);
  };
  carryAs(op, builder, wide, extend, [&](Value x) {
    // The sum wraps in i16 before it is divided.
    return truncate(k ? arith::DivSIOp::create(builder, extend(truncate(x)), k)
                      : x);
  });
}

void legalize(Reduction op, bool deterministic) {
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
  if (getElementType(op).isInteger(16) && lacks(Extensions::Int16))
    widenToI32(op);
}

struct LegalizeKindsPass final
    : impl::LegalizeKindsPassBase<LegalizeKindsPass> {
  using Base::Base;
  void runOnOperation() override {
    if (failed(requireReplicas(getOperation())))
      return signalPassFailure();
    getOperation().walk([&](Reduction op) { legalize(op, deterministic); });
  }
};

} // namespace
} // namespace mlir::shoal
