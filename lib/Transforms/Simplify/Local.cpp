/// \file
/// Collectives whose members all hold the same bits, and so need no messages.

#include "Simplifier.h"
#include "Transforms/Utils/Kernels.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::shoal {
namespace {
using namespace arith;

class LocalBuilder {
public:
  explicit LocalBuilder(Collective op) : op(op), builder(op) {}

  Value build() {
    Value input = op.getInput();
    RankedTensorType type = op.getResult().getType();
    if (type.getNumElements() == 0)
      return tensor::EmptyOp::create(builder, type.getShape(),
                                     type.getElementType());
    return TypeSwitch<Operation *, Value>(op)
        .Case([&](AllReduceOp) { return reduceCopies(input); })
        .Case([&](ReduceScatterOp scatter) {
          return reduceCopies(SliceOp::create(
              builder, type, input, scatter.getDimAttr(), op.getGroup()));
        })
        .Case([&](ReduceOp reduce) {
          return keepOn({*getConstantIntValue(reduce.getRoot())},
                        reduceCopies(input));
        })
        .Case([&](PermuteOp permute) {
          return keepOn(
              llvm::to_vector(llvm::make_second_range(permute.getMoves())),
              input);
        })
        .Case(
            [&](AllGatherOp gather) { return repeat(input, gather.getDim()); })
        .Case([&](AllToAllOp exchange) {
          auto piece =
              type.clone(getPieceShape(getShapedType(input).getShape(),
                                       exchange.getSplit(), op.getGroupSize()));
          return repeat(SliceOp::create(builder, piece, input,
                                        exchange.getSplitAttr(), op.getGroup()),
                        exchange.getConcat());
        })
        .Default(input);
  }

private:
  /// The reduction of k copies of `tensor`. Zeros stay zeros.
  Value reduceCopies(Value tensor) {
    Kind kind = cast<Reduction>(*op).getKind();
    Type element = getShapedType(tensor).getElementType();
    if (kind != Kind::Add && kind != Kind::SquareAdd && kind != Kind::Mul &&
        (kind != Kind::Mean || !element.isIntOrIndex()))
      return tensor;
    Value k = builder.groupSize(op, builder.getI64Type());
    return builder.map(element, tensor, [&](Value x) {
      return mapParts(builder, builder.getLoc(), x,
                      [&](Value part) { return reduceCopies(kind, part, k); });
    });
  }

  /// Works in a type that holds k.
  Value reduceCopies(Kind kind, Value x, Value k) {
    Type narrow = x.getType();
    Type wide = narrow.isIntOrIndex() ? builder.getI64Type()
                : narrow.isF64()      ? narrow
                                      : builder.getF32Type();
    x = builder.convert(x, wide);
    if (kind == Kind::Mul)
      return builder.convert(power(x, op.getGroupSize()), narrow);
    Value total = builder.convert(
        multiply(kind == Kind::SquareAdd ? builder.square(x) : x,
                 builder.convert(k, wide)),
        narrow);
    if (kind != Kind::Mean)
      return total;
    // An integer sum wraps before it is divided.
    return builder.convert(
        DivSIOp::create(builder, builder.convert(total, wide), k), narrow);
  }

  Value multiply(Value a, Value b) {
    return ArithBuilder(builder, builder.getLoc()).mul(a, b);
  }

  Value power(Value x, int64_t exponent) {
    if (exponent == 1)
      return x;
    Value even = builder.square(power(x, exponent / 2));
    return exponent % 2 == 0 ? even : multiply(even, x);
  }

  /// `tensor` on the members of these ranks, and zeros on the others.
  Value keepOn(ArrayRef<int64_t> ranks, Value tensor) {
    SmallVector<bool> kept(op.getGroupSize());
    for (int64_t rank : ranks)
      kept[rank] = true;
    if (!llvm::is_contained(kept, false))
      return tensor;
    Value table = ConstantOp::create(
        builder,
        DenseElementsAttr::get(
            RankedTensorType::get({op.getGroupSize()}, builder.getI1Type()),
            ArrayRef(kept)));
    Value rank = RankOp::create(builder, op.getGroup());
    Value keeps = tensor::ExtractOp::create(builder, table, rank);
    Type element = getShapedType(tensor).getElementType();
    return builder.map(element, tensor, [&](Value x) -> Value {
      return SelectOp::create(builder, keeps, x, builder.zero(element));
    });
  }

  /// Joins k copies of `piece` as `all_gather` would.
  Value repeat(Value piece, std::optional<int64_t> dim) {
    RankedTensorType type = op.getResult().getType();
    CutShape whole(type.getShape(), dim);
    int64_t k = op.getGroupSize();
    int64_t run = getShapedType(piece).getNumElements() / whole.outer;
    Value empty = tensor::EmptyOp::create(
        builder, ArrayRef({whole.outer, k, run}), type.getElementType());
    Value copies = linalg::BroadcastOp::create(
                       builder, builder.reshape(piece, {whole.outer, run}),
                       empty, ArrayRef<int64_t>(1))
                       ->getResult(0);
    return builder.joinPieces(copies, type, dim);
  }

  Collective op;
  TensorBuilder builder;
};

} // namespace

bool Simplifier::canBeLocal(Collective op, Equality &equality) {
  Value input = op.getInput();
  if (!equality.isEqualWithin(input, op.getGroup()))
    return false;
  auto decline = [&](StringRef reason) {
    remarkDeclined(op, "local", reason);
    return false;
  };
  if (!equality.hasEqualBitsWithin(input, op.getGroup()))
    return decline("separate groups may have rounded the operand differently");
  if (isa<BroadcastOp, ReduceOp>(op)) {
    std::optional<int64_t> root = getConstantIntValue(op->getOperand(1));
    if (!root || *root < 0 ||
        *root >= op.getGroup().getSmallestSize(partitions.getReplicas()))
      return decline("the call must check that its root is in range");
  }
  bool isEmpty = op.getResult().getType().getNumElements() == 0;
  if (auto reduction = dyn_cast<Reduction>(*op); reduction && !isEmpty) {
    if (mustKeepOrder(reduction) && op.getGroupSize() > 1)
      return decline(keepsOrder);
    if (op.getGroup().isRagged() &&
        (reduction.getKind() == Kind::Mul || isa<ReduceOp>(op)))
      return decline("the groups differ in size");
  }
  if (isa<ReduceOp, PermuteOp>(op) &&
      !partitions.refines(equality.of(op.getResult()), equality.of(input)))
    return decline("its zeros would no longer be provably equal");
  remarkMade(op, "local",
             isEmpty ? "the tensor is empty"
                     : "all members of a group hold the same operand");
  return true;
}

void Simplifier::makeLocal(Collective op) {
  replace(op, LocalBuilder(op).build());
}

} // namespace mlir::shoal
