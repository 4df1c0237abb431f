/// \file
/// Rewrites that keep a collective from moving more than is needed.

#include "Simplifier.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::shoal {

/// Why `slice` does not cut the pieces that `gather` joins, or nothing.
static StringRef whyOtherPieces(SliceOp slice, AllGatherOp gather) {
  if (slice.getGroup() != gather.getGroup())
    return "the groups or their ranks differ";
  CutShape cut(slice.getInput().getType().getShape(), slice.getDim());
  CutShape joined(gather.getType().getShape(), gather.getDim());
  if (cut.outer != joined.outer ||
      cut.size * cut.inner != joined.size * joined.inner ||
      slice.getType().getNumElements() !=
          gather.getInput().getType().getNumElements())
    return "the pieces are cut differently";
  return {};
}

bool Simplifier::gathersItsSlice(AllGatherOp op, Equality &equality) {
  auto slice = op.getInput().getDefiningOp<SliceOp>();
  if (!slice || slice.getInput().getType() != op.getType())
    return false;
  StringRef obstacle = whyOtherPieces(slice, op);
  if (obstacle.empty() &&
      !equality.hasEqualBitsWithin(slice.getInput(), op.getGroup()))
    obstacle = "the members may have sliced different tensors";
  if (obstacle.empty())
    remarkMade(op, "cancel", "every member has the whole already");
  else
    remarkDeclined(op, "cancel", obstacle);
  return obstacle.empty();
}

void Simplifier::cancel(SliceOp slice, AllGatherOp gather) {
  if (StringRef obstacle = whyOtherPieces(slice, gather); !obstacle.empty())
    return remarkDeclined(slice, "cancel", obstacle);
  TensorBuilder builder(slice);
  RankedTensorType type = slice.getType();
  Value piece = builder.reshape(gather.getInput(), type.getShape());
  int64_t dim = slice.getDim().value_or(0);
  int64_t size = CutShape(gather.getType().getShape(), slice.getDim()).size;
  bool dropsPadding = size % Grouped(slice).getGroupSize() != 0;
  if (dropsPadding) {
    using namespace arith;
    Value first =
        MulIOp::create(builder, RankOp::create(builder, slice.getGroup()),
                       builder.index(type.getDimSize(dim)));
    piece = builder.map(type.getElementType(), piece, [&](Value x) -> Value {
      Value place =
          AddIOp::create(builder, linalg::IndexOp::create(builder, dim), first);
      Value exists = CmpIOp::create(builder, CmpIPredicate::slt, place,
                                    builder.index(size));
      return SelectOp::create(builder, exists, x, builder.zero(x.getType()));
    });
  }
  remarkMade(slice, "cancel", "every member has its piece already",
             dropsPadding ? ", and zeroes its padding" : "");
  replace(slice, piece);
  if (gather->use_empty())
    gather.erase();
}

void Simplifier::scatter(SliceOp slice, AllReduceOp sum) {
  if (slice.getGroup() != sum.getGroup())
    return remarkDeclined(slice, "scatter", "the groups or their ranks differ");
  if (!sum->hasOneUse())
    return remarkDeclined(slice, "scatter", hasOtherUses);
  int64_t bytes = getBytes(slice.getType()) * Grouped(slice).getGroupSize();
  if (!pays(slice, "scatter", "a reduce_scatter",
            costs.getCallUs(CallShape::of(sum)),
            costs.getCallUs({CallKind::ReduceScatter, bytes, sum.getGroup()})))
    return;
  // The slice may be in a branch that not all members take.
  TensorBuilder builder(sum);
  replace(slice, ReduceScatterOp::create(builder, slice.getType(),
                                         sum.getKind(), sum.getInput(),
                                         slice.getDimAttr(), sum.getGroup()));
  sum.erase();
}

void Simplifier::narrow(Collective op) {
  using namespace arith;
  Operation *maker = op.getInput().getDefiningOp();
  std::optional<Elementwise> cast = Elementwise::match(maker);
  // Each of these turns zero, which some members may get, into zero.
  if (!cast || !cast->operands[0].isWhole ||
      !isa<ExtFOp, ExtSIOp, ExtUIOp, SIToFPOp, UIToFPOp>(cast->arithmetic))
    return;
  Value source = cast->operands[0].value;
  Type from = getElementTypeOrSelf(source);
  RankedTensorType type = op.getResult().getType();
  int64_t narrow = getElementBytes(from);
  int64_t wide = getElementBytes(type.getElementType());
  if (narrow >= wide)
    return remarkDeclined(op, "narrow", "the cast adds no bytes");

  // A cast that fuses with its neighbour is free, so only the call counts then.
  auto getCastUs = [&](ShapedType shape) {
    return costs.getCopyUs(shape.getNumElements() * (narrow + wide) / 2);
  };
  bool fuses = llvm::all_of(op->getUsers(), [](Operation *user) {
    return user->hasTrait<OpTrait::Elementwise>() ||
           isa<linalg::GenericOp>(user);
  });
  CallShape before = CallShape::of(op), after = before;
  after.bytes = before.bytes / wide * narrow;
  if (!pays(op, "narrow", "casting after the call",
            costs.getCallUs(before) +
                (fuses ? 0 : getCastUs(op.getInput().getType())),
            costs.getCallUs(after) + (fuses ? 0 : getCastUs(type))))
    return;

  TensorBuilder builder(op);
  Operation *moved = builder.clone(*op);
  moved->setOperand(0, source);
  moved->getResult(0).setType(type.clone(from));
  replace(op,
          builder.map(type.getElementType(), moved->getResult(0), [&](Value x) {
            Operation *copy = builder.clone(*cast->arithmetic);
            copy->setOperand(0, x);
            copy->getResult(0).setType(type.getElementType());
            return copy->getResult(0);
          }));
  if (maker->use_empty())
    maker->erase();
}

} // namespace mlir::shoal
