#include "OrderedFold.h"
#include "Kernels.h"
#include "shoal/Analysis/Sums.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/IR/Matchers.h"

namespace mlir::shoal {
namespace {

class OrderedFold {
public:
  explicit OrderedFold(Reduction op)
      : op(op), builder(op), kind(op.getKind()),
        element(op.getInput().getType().getElementType()),
        total(element.isF16() || element.isBF16() ? builder.getF32Type()
                                                  : element) {}

  Value build() {
    RankedTensorType type = op.getResult().getType();
    if (auto scatter = dyn_cast<ReduceScatterOp>(*op))
      return builder.reshape(foldOwnPiece(scatter.getDim()), type.getShape());

    Value whole =
        op.getGroup().isRagged()
            ? foldBroadcasts()
            : AllGatherOp::create(builder, type, foldOwnPiece(std::nullopt),
                                  nullptr, op.getGroup());
    auto reduce = dyn_cast<ReduceOp>(*op);
    return reduce ? keepOnRoot(whole, reduce.getRoot()) : whole;
  }

private:
  /// Every member collects the k versions of its piece, and folds them.
  Value foldOwnPiece(std::optional<int64_t> dim) {
    Value input = op.getInput();
    Value pieces = builder.cutIntoPieces(
        input, CutShape(getShapedType(input).getShape(), dim),
        op.getGroupSize());
    ShapedType type = getShapedType(pieces);
    Value versions =
        AllToAllOp::create(builder, type, pieces, 1, 1, op.getGroup());
    Value init = start({type.getDimSize(0), type.getDimSize(2)});
    auto fold = linalg::ReduceOp::create(
        builder, versions, init, ArrayRef<int64_t>(1),
        [&](OpBuilder &, Location, ValueRange arguments) {
          Value next = add(arguments[1], arguments[0]);
          // Other back ends fold in the runtime, and must give the same bits.
          if (op.getGroupSize() > blockTerms)
            next.getDefiningOp()->setAttr(inBlocksAttrName,
                                          builder.getBoolAttr(false));
          linalg::YieldOp::create(builder, next);
        });
    return finish(fold.getResult(0));
  }

  /// No shape depends on k here, so each group may have its own.
  Value foldBroadcasts() {
    Value init = start(op.getInput().getType().getShape());
    auto loop = scf::ForOp::create(
        builder, builder.index(0),
        builder.groupSize(op, builder.getIndexType()), builder.index(1), init,
        [&](OpBuilder &, Location, Value root, ValueRange carried) {
          Value next =
              BroadcastOp::create(builder, op.getInput(), root, op.getGroup());
          scf::YieldOp::create(
              builder, builder.map(getShapedType(init), {carried.front(), next},
                                   [&](ValueRange elements) {
                                     return add(elements[0], elements[1]);
                                   }));
        });
    return finish(loop.getResult(0));
  }

  /// A one-byte `reduce` tells the root apart, and checks that it is in range.
  Value keepOnRoot(Value whole, Value root) {
    Value yes = arith::ConstantOp::create(
        builder, DenseElementsAttr::get(
                     RankedTensorType::get({}, builder.getI1Type()), true));
    Value isRoot =
        ReduceOp::create(builder, Kind::Or, yes, root, op.getGroup());
    return builder.map(getShapedType(whole), {isRoot, whole},
                       [&](ValueRange elements) -> Value {
                         return arith::SelectOp::create(builder, elements[0],
                                                        elements[1],
                                                        builder.zero(element));
                       });
  }

  /// The total of no values. For sums that is -0, since 0 + -0 is not -0.
  Value start(ArrayRef<int64_t> shape) {
    double identity = kind == Kind::And ? -1 : kind == Kind::Mul ? 1 : -0.0;
    return tensor::SplatOp::create(builder, builder.scalar(total, identity),
                                   shape);
  }

  Value add(Value sum, Value x) {
    x = builder.convert(x, total);
    if (kind == Kind::And)
      return arith::AndIOp::create(builder, sum, x);
    if (kind == Kind::Or)
      return arith::OrIOp::create(builder, sum, x);
    if (kind == Kind::Mul)
      return arith::MulFOp::create(builder, sum, x);
    if (isa<ComplexType>(element))
      return complex::AddOp::create(builder, sum, x);
    return arith::AddFOp::create(
        builder, sum, kind == Kind::SquareAdd ? builder.square(x) : x);
  }

  Value finish(Value totals) {
    if (kind == Kind::Mean)
      return buildMeans(builder, op, totals, element);
    return builder.convert(totals, element);
  }

  Reduction op;
  TensorBuilder builder;
  Kind kind;
  Type element;
  /// The type of the running total.
  Type total;
};

} // namespace

Value buildOrderedFold(Reduction op) { return OrderedFold(op).build(); }

static Value divide(TensorBuilder &builder, Value x, Value k) {
  if (!isa<FloatType>(k.getType()))
    return arith::DivSIOp::create(builder, x, k);
  // A product is cheap enough to be fused into each kernel that reads it.
  APFloat size(0.0), inverse(0.0);
  if (!matchPattern(k, m_ConstantFloat(&size)) ||
      !size.getExactInverse(&inverse))
    return arith::DivFOp::create(builder, x, k);
  return arith::MulFOp::create(
      builder, x, builder.scalar(k.getType(), inverse.convertToDouble()));
}

Value buildMeans(TensorBuilder &builder, Reduction op, Value sums,
                 Type element) {
  auto complex = dyn_cast<ComplexType>(element);
  Type part = complex ? complex.getElementType() : element, wide = part;
  if (getElementBytes(part) < 4)
    wide = isa<FloatType>(part) ? Type(builder.getF32Type())
                                : builder.getI32Type();
  Value k = builder.groupSize(op, wide);
  return builder.map(element, sums, [&](Value sum) {
    return mapParts(builder, builder.getLoc(), sum, [&](Value x) {
      return builder.convert(divide(builder, builder.convert(x, wide), k),
                             part);
    });
  });
}

} // namespace mlir::shoal
