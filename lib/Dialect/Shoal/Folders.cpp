/// \file
/// The ops' folders. Each holds on every replica alike.

#include "shoal/Dialect/Shoal/Shoal.h"

#include "mlir/IR/Matchers.h"

namespace mlir::shoal {

/// Whether every replica is alone in its group.
static bool isAlone(Grouped op) {
  return !op.getGroup().isRagged() &&
         op.getGroup().getSmallestSize(getReplicas(op)) == 1;
}

/// Gives the op's group its canonical spelling, so that equal ops look equal.
static OpFoldResult foldSpelling(Grouped op) {
  std::optional<int64_t> replicas = getReplicas(op);
  GroupAttr group = op.getGroup();
  if (!replicas || group.getCanonical(*replicas) == group)
    return {};
  op.setGroupAttr(group.getCanonical(*replicas));
  return op->getResult(0);
}

/// Folds an op that, if `identityAlone`, returns its operand in a group of one.
static OpFoldResult foldTrivial(Grouped op, bool identityAlone = true) {
  Value input = op->getOperand(0);
  auto type = cast<ShapedType>(op->getResult(0).getType());
  if (input.getType() == type &&
      (type.getNumElements() == 0 || (identityAlone && isAlone(op))))
    return input;
  return foldSpelling(op);
}

OpFoldResult AllReduceOp::fold(FoldAdaptor) {
  return foldTrivial(*this, getKind() != Kind::SquareAdd);
}

OpFoldResult ReduceScatterOp::fold(FoldAdaptor) {
  return foldTrivial(*this, getKind() != Kind::SquareAdd);
}

OpFoldResult SliceOp::fold(FoldAdaptor) { return foldTrivial(*this); }
OpFoldResult AllGatherOp::fold(FoldAdaptor) { return foldTrivial(*this); }
OpFoldResult AllToAllOp::fold(FoldAdaptor) { return foldTrivial(*this); }
OpFoldResult VaryOp::fold(FoldAdaptor) { return foldTrivial(*this); }

// A root other than 0 may be out of range, so its call stays to report that.

OpFoldResult BroadcastOp::fold(FoldAdaptor) {
  return matchPattern(getRoot(), m_Zero()) ? foldTrivial(*this)
                                           : foldSpelling(*this);
}

OpFoldResult ReduceOp::fold(FoldAdaptor) {
  return matchPattern(getRoot(), m_Zero())
             ? foldTrivial(*this, getKind() != Kind::SquareAdd)
             : foldSpelling(*this);
}

OpFoldResult PermuteOp::fold(FoldAdaptor) {
  auto moves = getMoves();
  bool nothingMoves =
      !getGroup().isRagged() &&
      getGroup().getSmallestSize(getReplicas(*this)) == std::ssize(moves) &&
      llvm::all_of(moves, [](auto move) { return move.first == move.second; });
  return nothingMoves ? getInput() : foldTrivial(*this, false);
}

OpFoldResult RankOp::fold(FoldAdaptor) {
  return isAlone(*this) ? IntegerAttr::get(getType(), 0) : foldSpelling(*this);
}

OpFoldResult AssumeSharedOp::fold(FoldAdaptor) {
  return isAlone(*this) ? getInput() : foldSpelling(*this);
}

OpFoldResult ViewOp::fold(FoldAdaptor) {
  if (!matchPattern(getOffset(), m_Zero()))
    return {};
  if (getSource().getType() == getType())
    return getSource();
  auto parent = getSource().getDefiningOp<ViewOp>();
  if (!parent)
    return {};
  getSourceMutable().assign(parent.getSource());
  getOffsetMutable().assign(parent.getOffset());
  return getResult();
}

} // namespace mlir::shoal
