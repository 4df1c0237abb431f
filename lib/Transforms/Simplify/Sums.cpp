/// \file
/// Rewrites that reassociate, to reduce once instead of several times.

#include "Simplifier.h"
#include "Transforms/Utils/HalfFloats.h"

#include "mlir/IR/Matchers.h"

namespace mlir::shoal {

static bool isIntegerMean(Reduction op) {
  return op.getKind() == Kind::Mean &&
         op.getInput().getType().getElementType().isIntOrIndex();
}

constexpr StringLiteral roundsMean = "an integer mean rounds each time";

StringRef Simplifier::whyNotLinear(Reduction op) const {
  if (op.getKind() != Kind::Add && op.getKind() != Kind::Mean)
    return "only add and mean are linear";
  if (isIntegerMean(op))
    return roundsMean;
  if (mustKeepOrder(op))
    return keepsOrder;
  return roundsTo16Bits(op) ? roundsPartialResults : StringLiteral("");
}

static Value add(TensorBuilder &builder, Value a, Value b, bool subtracts) {
  return builder.map(getShapedType(a), {a, b}, [&](ValueRange x) -> Value {
    ArithBuilder math(builder, builder.getLoc());
    return subtracts ? math.sub(x[0], x[1]) : math.add(x[0], x[1]);
  });
}

void Simplifier::merge(AllReduceOp outer, AllReduceOp inner) {
  auto decline = [&](StringRef why) { remarkDeclined(outer, "merge", why); };
  // Only the first of two reductions may square.
  Kind second =
      inner.getKind() == Kind::SquareAdd ? Kind::Add : inner.getKind();
  if (outer.getKind() != second)
    return decline("the two kinds do not make one");
  if (isIntegerMean(outer))
    return decline(roundsMean);
  if (mustKeepOrder(outer))
    return decline(keepsOrder);
  if (roundsAtEachHop(outer))
    return decline("a longer ring would round to 16 bits more often");
  if (!inner->hasOneUse() || inner->getBlock() != outer->getBlock())
    return decline(hasOtherUses);

  Partition rows = partitions.get(inner.getGroup());
  Partition columns = partitions.get(outer.getGroup());
  GroupAttr grid = partitions.getGroup(partitions.join(rows, columns));
  // Separate grids must all be laid out alike, or equal ones would stop looking
  // equal.
  bool alike = grid.getForm() == GroupForm::All ||
               (inner.getGroup().getForm() != GroupForm::Listed &&
                outer.getGroup().getForm() != GroupForm::Listed);
  if (!alike || partitions.meet(rows, columns) != partitions.none() ||
      inner.getGroup().isRagged() || outer.getGroup().isRagged() ||
      grid.getLargestSize(partitions.getReplicas()) !=
          Grouped(inner).getGroupSize() * Grouped(outer).getGroupSize())
    return decline("the groups are not the rows and columns of a grid");

  CallShape first = CallShape::of(inner);
  if (!pays(outer, "merge", "one all_reduce",
            costs.getCallUs(first) + costs.getCallUs(CallShape::of(outer)),
            costs.getCallUs({first.kind, first.bytes, grid})))
    return;
  inner.setGroupAttr(grid);
  inner->setLoc(
      FusedLoc::get(inner.getContext(), {inner.getLoc(), outer.getLoc()}));
  replace(outer, inner);
}

Simplifier::Term Simplifier::findTerm(Value value, Operation *user) {
  Term term = {value, value.getDefiningOp<Reduction>(), {}};
  if (!term.reduction) {
    if (AllReduceOp scaled = findReduction(value, user, term.obstacle))
      term.reduction = scaled;
  } else if (!isOnlyFor(value, user) ||
             value.getParentBlock() != user->getBlock()) {
    term.obstacle = hasOtherUses;
  }
  return term;
}

Simplifier::Term Simplifier::findTermIn(Value total, Operation *user,
                                        bool &subtracts) {
  Operation *op = total.getDefiningOp();
  std::optional<Elementwise> sum = Elementwise::match(op);
  if (!sum || !sum->isSum() || op->getBlock() != user->getBlock() ||
      !isOnlyFor(total, user))
    return {};
  for (unsigned side : {1, 0})
    if (Term term = findTerm(sum->operands[side].value, op);
        term.reduction && sum->operands[side].isWhole) {
      subtracts ^= side == 1 && sum->subtracts();
      return term;
    }
  return {};
}

static bool areAlike(Reduction left, Reduction right) {
  auto scatter = dyn_cast<ReduceScatterOp>(*left);
  return left->getName() == right->getName() &&
         left.getKind() == right.getKind() &&
         left.getGroup() == right.getGroup() &&
         left.getInput().getType() == right.getInput().getType() &&
         (!scatter ||
          scatter.getDim() == cast<ReduceScatterOp>(*right).getDim()) &&
         (!isa<ReduceOp>(left) || left->getOperand(1) == right->getOperand(1));
}

void Simplifier::sum(Operation *op) {
  std::optional<Elementwise> sum = Elementwise::matchSum(op);
  if (!sum)
    return;
  bool subtracts = sum->subtracts();
  Term first = findTerm(sum->operands[0].value, op);
  Term second = findTerm(sum->operands[1].value, op);
  if (!second.reduction && !subtracts)
    std::swap(first, second);
  if (!second.reduction)
    return;
  // A running total takes the new term into the last one that it was given.
  Value total = first.reduction ? nullptr : first.value;
  if (total)
    first = findTermIn(total, op, subtracts);
  if (!first.reduction)
    return;

  Reduction left = first.reduction, right = second.reduction;
  StringRef unlike =
      areAlike(left, right) ? "" : "the two reductions are not alike";
  for (StringRef obstacle :
       {unlike, whyNotLinear(left), first.obstacle, second.obstacle})
    if (!obstacle.empty())
      return remarkDeclined(op, "sum", obstacle);

  double callUs = costs.getCallUs(CallShape::of(left));
  auto getAddUs = [&](Value like) {
    return costs.getCopyUs(getBytes(getShapedType(like)) * 3 / 2);
  };
  if (!pays(op, "sum", "one reduction", 2 * callUs + getAddUs(left.getResult()),
            callUs + getAddUs(left.getInput())))
    return;
  auto makeOwnShare = [](Term term) -> Value {
    if (term.value == term.reduction.getResult())
      return term.reduction.getInput();
    term.reduction.getResult().replaceAllUsesWith(term.reduction.getInput());
    return term.value;
  };
  TensorBuilder builder(op);
  Value local =
      add(builder, makeOwnShare(first), makeOwnShare(second), subtracts);
  // The location of the first is left out if it is fused already, since a long
  // sum would otherwise copy all of its terms' locations each time.
  right->setLoc(isa<FusedLoc>(left.getLoc())
                    ? left.getLoc()
                    : builder.getFusedLoc({left.getLoc(), right.getLoc()}));
  right->setOperand(0, local);
  right->moveBefore(op);
  if (total) {
    total.getDefiningOp()->replaceUsesOfWith(first.value, right.getResult());
    total.getDefiningOp()->moveBefore(op);
  }
  replace(op, total ? total : right.getResult());
  left.erase();
}

void Simplifier::noteFactors(Operation *op, Equality &equality) {
  if (std::optional<Elementwise> product = Elementwise::match(op);
      product &&
      isa<arith::MulFOp, arith::MulIOp, arith::DivFOp>(product->arithmetic))
    for (const Elementwise::Operand &operand : product->operands)
      factors[op].push_back(equality.of(operand.value));
}

AllReduceOp Simplifier::findReduction(Value term, Operation *user,
                                      StringRef &obstacle) {
  Partition agreed = partitions.all();
  // At most a few factors deep, so that no search is long.
  for (int depth = 0; depth < 4; ++depth) {
    Operation *op = term.getDefiningOp();
    if (!op || op->getBlock() != user->getBlock())
      return nullptr;
    if (!isOnlyFor(term, user))
      obstacle = hasOtherUses;
    if (auto reduction = dyn_cast<AllReduceOp>(op)) {
      if (!partitions.refines(partitions.get(reduction.getGroup()), agreed))
        obstacle = "a factor may differ within the group";
      return reduction;
    }
    auto equal = factors.find(op);
    std::optional<Elementwise> product = Elementwise::match(op);
    if (equal == factors.end() || !product)
      return nullptr;
    auto operands = product->operands;
    unsigned side = !isa<arith::DivFOp>(product->arithmetic) &&
                    operands[1].isWhole &&
                    (!operands[0].isWhole ||
                     operands[1].value.getDefiningOp<AllReduceOp>());
    if (!operands[side].isWhole || operands[0].value == operands[1].value)
      return nullptr;
    agreed = partitions.meet(agreed, equal->second[1 - side]);
    term = operands[side].value;
    user = op;
  }
  return nullptr;
}

static bool isZeros(Value value, int depth = 3) {
  if (matchPattern(value, m_AnyZeroFloat()) || matchPattern(value, m_Zero()))
    return true;
  SmallVector<Value, 2> copied = Sources(value).copied;
  return depth > 0 && copied.size() == 1 && isZeros(copied[0], depth - 1);
}

void Simplifier::hoist(scf::ForOp loop, unsigned index) {
  // Walks from what is yielded back to what was carried in, through sums that
  // each add a multiple of a reduction.
  Value carried = loop.getRegionIterArg(index);
  Operation *user = loop.getBody()->getTerminator();
  Value total = user->getOperand(index);
  SmallVector<AllReduceOp> reductions;
  StringRef obstacle;
  constexpr StringLiteral isRead = "the loop reads the running total";
  if (!total.hasOneUse())
    obstacle = isRead;
  while (total != carried) {
    Operation *op = total.getDefiningOp();
    std::optional<Elementwise> sum = Elementwise::matchSum(op);
    if (!sum || op->getBlock() != loop.getBody())
      break;
    // What is subtracted is a term. Of two summands, either may be.
    AllReduceOp reduction;
    for (unsigned side : {1, 0}) {
      if (reduction || (side == 0 && sum->subtracts()))
        break;
      StringRef flaw;
      reduction = findReduction(sum->operands[side].value, op, flaw);
      if (reduction) {
        total = sum->operands[1 - side].value;
        obstacle = flaw.empty() ? obstacle : flaw;
      }
    }
    if (!reduction)
      break;
    reductions.push_back(reduction);
    if (!isOnlyFor(total, op)) {
      obstacle = isRead;
      break;
    }
  }
  if (reductions.empty())
    return;

  AllReduceOp first = reductions.back();
  if (obstacle.empty() && total != carried)
    obstacle = "the loop does more to the total than add reductions";
  if (obstacle.empty())
    obstacle = whyNotLinear(first);
  for (AllReduceOp other : reductions)
    if (other.getKind() != first.getKind() ||
        other.getGroup() != first.getGroup())
      obstacle = "the loop's reductions are not alike";
  if (!obstacle.empty())
    return remarkDeclined(first, "hoist", obstacle);
  remarkMade(first, "hoist",
             "one all_reduce after the loop does for all iterations");

  TensorBuilder builder(loop);
  builder.setLoc(first.getLoc());
  OpOperand &start = loop.getInitArgsMutable()[index];
  Value offset = isZeros(start.get()) ? nullptr : start.get();
  RankedTensorType type = first.getType();
  if (offset)
    start.set(builder.map(type, ValueRange(), [&](ValueRange) {
      return builder.scalar(type.getElementType(), -0.0);
    }));
  builder.setInsertionPointAfter(loop);
  Value local = loop.getResult(index);
  auto reduced =
      AllReduceOp::create(builder, first.getKind(), local, first.getGroup());
  local.replaceAllUsesExcept(offset ? add(builder, offset, reduced, false)
                                    : reduced.getResult(),
                             reduced);
  for (AllReduceOp reduction : reductions)
    replace(reduction, reduction.getInput());
}

} // namespace mlir::shoal
