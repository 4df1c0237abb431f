/// \file
/// The derivatives of the ops on groups. Each collective's is its transpose,
/// which needs no call where the cotangent is equal within the group.

#include "Number.h"
#include "Rules.h"
#include "Windows.h"

namespace mlir::shoal {
namespace {
using Move = function_ref<Value(Value)>;

/// Turns the terms of a grouped op's result into those of its operand.
class Transposer {
public:
  Transposer(Grouped op, Backward &backward)
      : builder(backward.builder), input(op->getOperand(0)),
        result(op->getResult(0)), group(op.getGroup()), backward(backward),
        sharing(backward.sharing), partitions(sharing.partitions),
        groups(partitions.get(group)), limit(partitions.all()) {
    for (Value operand : op->getOperands())
      restrict(backward.getEqual(operand));
    if (auto reduction = dyn_cast<Reduction>(*op))
      kind = reduction.getKind();
    // These kinds' slopes depend on the whole group.
    if (kind != Kind::Add && kind != Kind::SquareAdd && kind != Kind::Mean)
      restrict(sharing.getAlike(backward.getEqual(input), group));
    restrict(sharing.bySize(groups));
  }

  bool isInputEqual() { return partitions.refines(groups, limit); }
  /// Says that the transpose gives each rank something else.
  Transposer &differByRank() {
    restrict(partitions.byRank(group));
    return *this;
  }

  /// The transpose is `local`. With `sums` it stands for a sum over the group,
  /// of a term that is equal there.
  void keep(Cotangent term, bool sums, Move local) {
    Partition whole = partitions.meet(term.whole, limit);
    Value value = sharing.scale(builder, term.value,
                                {whole, sums ? groups : partitions.none()},
                                {term.whole, getDivisor()});
    finish({local(value), whole});
  }

  /// The transpose is the collective `call`. With `copies`, all members get
  /// what only one of them should count.
  void send(ArrayRef<Cotangent> terms, Move call, bool copies = false) {
    if (terms.empty())
      return;
    Cotangent term = sharing.merge(builder, terms);
    Partition whole =
        partitions.meet(sharing.getAlike(term.whole, group), limit);
    SmallVector<Partition> over{term.whole, copies ? groups : getDivisor()};
    // A factor that all replicas agree on can be applied before the call.
    Partition early = sharing.hasOneSize(whole) ? whole : partitions.none();
    Value value = call(sharing.scale(builder, term.value, early, over));
    finish({sharing.scale(builder, value, whole, early), whole});
  }
  void send(Move call, bool copies = false) {
    send(backward.takeAll(result), call, copies);
  }

  /// For an op whose result is equal within the group, as its terms may be.
  void keepOrSend(Move local, Move call) {
    Terms partial;
    for (Cotangent term : backward.takeAll(result)) {
      if (partitions.refines(groups, term.whole))
        keep(term, /*sums=*/true, local);
      else
        partial.push_back(term);
    }
    send(partial, call);
  }

  Value reshapeToInput(Value tensor) {
    return builder.reshape(tensor, getShapedType(input).getShape());
  }

  TensorBuilder &builder;
  Value input, result;
  GroupAttr group;

private:
  void restrict(Partition partition) {
    limit = partitions.meet(limit, partition);
  }
  Partition getDivisor() {
    return kind == Kind::Mean ? groups : partitions.none();
  }
  void finish(Cotangent term) {
    backward.add(input, {applySlope(term.value), term.whole});
  }

  using Formula = function_ref<Value(ArrayRef<Number>)>;
  Value map(ValueRange tensors, Formula formula) {
    return builder.map(getShapedType(input), tensors, [&](ValueRange elements) {
      return formula(llvm::map_to_vector(
          elements, [&](Value x) { return Number(builder, x); }));
    });
  }
  Value reduce(Kind how, Value tensor) {
    return AllReduceOp::create(builder, how, tensor, group);
  }

  /// Multiplies by the derivative of the reduction by this member's operand.
  Value applySlope(Value cotangent) {
    if (kind == Kind::SquareAdd)
      return map({cotangent, input},
                 [](auto x) -> Value { return x[0] * (x[1] + x[1]); });
    if (kind == Kind::Min || kind == Kind::Max)
      return shareAmongTies(cotangent);
    return kind == Kind::Mul ? multiplyByOthers(cotangent) : cotangent;
  }

  Value shareAmongTies(Value cotangent) {
    Value wins = map({input, reduce(kind, input)}, [](auto x) -> Value {
      return x[0].like(1).where(x[0].attains(x[1]));
    });
    return map({cotangent, wins, reduce(Kind::Add, wins)},
               [](auto x) -> Value { return x[0] * x[1] / x[2]; });
  }

  /// The zeros are counted apart, so that nothing is divided by one. Each
  /// counts as one plus itself, which keeps its slope for a second derivative.
  Value multiplyByOthers(Value cotangent) {
    Value zeros = map(
        input, [](auto x) -> Value { return (x[0] + 1).where(x[0].isZero()); });
    Value factor = map(input, [](auto x) -> Value { return x[0].orOne(); });
    Value others = map(
        {reduce(Kind::Mul, factor), factor, reduce(Kind::Add, zeros), zeros},
        [](auto x) -> Value {
          Number product = x[0] / x[1], count = x[2] - x[3], only = count - 1;
          return product.where(count.isZero(),
                               (product * only).where(only.isZero()));
        });
    return map({cotangent, others},
               [](auto x) -> Value { return x[0] * x[1]; });
  }

  Backward &backward;
  Sharing &sharing;
  Partitions &partitions;
  Partition groups;
  /// The operand's terms can be whole only within this.
  Partition limit;
  Kind kind = Kind::Add;
};

LogicalResult allReduce(AllReduceOp op, Backward &backward) {
  // Under a branch that the group disagrees on, a later check has the error.
  Cotangent term = backward.takeComplete(op);
  Transposer(op, backward).keep(term, /*sums=*/true, [](Value x) { return x; });
  return success();
}

LogicalResult allGather(AllGatherOp op, Backward &backward) {
  Transposer t(op, backward);
  RankedTensorType piece = op.getInput().getType();
  if (!op.getDim())
    piece = piece.clone({piece.getNumElements()});
  t.differByRank().keepOrSend(
      [&](Value x) {
        return t.reshapeToInput(
            SliceOp::create(t.builder, piece, x, op.getDimAttr(), t.group));
      },
      [&](Value x) {
        return t.reshapeToInput(ReduceScatterOp::create(
            t.builder, piece, Kind::Add, x, op.getDimAttr(), t.group));
      });
  return success();
}

LogicalResult reduceScatter(ReduceScatterOp op, Backward &backward) {
  Transposer t(op, backward);
  t.send([&](Value x) -> Value {
    return AllGatherOp::create(t.builder, t.input.getType(), x, op.getDimAttr(),
                               t.group);
  });
  return success();
}

/// Puts `piece` where `op` cut it from, among zeros.
Value putBack(SliceOp op, Value piece, Transposer &t) {
  TensorBuilder &builder = t.builder;
  int64_t dim = op.getDim().value_or(0), each = op.getType().getDimSize(dim);
  int64_t size = CutShape(op.getInput().getType().getShape(), op.getDim()).size;
  SmallVector<int64_t> shape(op.getType().getShape());
  shape[dim] *= Grouped(op).getGroupSize();
  RankedTensorType padded = op.getType().clone(shape);
  Value first = arith::MulIOp::create(builder, RankOp::create(builder, t.group),
                                      builder.index(each));
  Value whole = Window(padded)
                    .narrow(dim, first, each)
                    .write(builder, piece, createZeros(builder, padded));
  return t.reshapeToInput(Window(padded)
                              .narrow(dim, builder.getIndexAttr(0), size)
                              .read(builder, whole));
}

LogicalResult slice(SliceOp op, Backward &backward) {
  Transposer t(op, backward);
  if (t.isInputEqual()) {
    t.send(
        [&](Value x) -> Value {
          return AllGatherOp::create(t.builder, t.input.getType(), x,
                                     op.getDimAttr(), t.group);
        },
        /*copies=*/true);
    return success();
  }
  for (Cotangent term : backward.takeAll(op))
    t.differByRank().keep(term, /*sums=*/false,
                          [&](Value x) { return putBack(op, x, t); });
  return success();
}

LogicalResult allToAll(AllToAllOp op, Backward &backward) {
  Transposer t(op, backward);
  t.differByRank().send([&](Value x) -> Value {
    return AllToAllOp::create(t.builder, t.input.getType(), x,
                              op.getConcatAttr(), op.getSplitAttr(), t.group);
  });
  return success();
}

LogicalResult permute(PermuteOp op, Backward &backward) {
  Transposer t(op, backward);
  SmallVector<Attribute> pairs;
  for (auto [from, to] : op.getMoves())
    pairs.push_back(t.builder.getI64ArrayAttr({to, from}));
  t.differByRank().send([&](Value x) -> Value {
    return PermuteOp::create(t.builder, x, t.builder.getArrayAttr(pairs),
                             t.group);
  });
  return success();
}

LogicalResult broadcast(BroadcastOp op, Backward &backward) {
  Transposer t(op, backward);
  t.differByRank().keepOrSend(
      [&](Value x) {
        Value isRoot = arith::CmpIOp::create(
            t.builder, arith::CmpIPredicate::eq,
            RankOp::create(t.builder, t.group), op.getRoot());
        return t.builder.map(op.getType().getElementType(), x,
                             [&](Value y) -> Value {
                               return Number(t.builder, y).where(isRoot);
                             });
      },
      [&](Value x) -> Value {
        return ReduceOp::create(t.builder, Kind::Add, x, op.getRoot(), t.group);
      });
  return success();
}

LogicalResult reduce(ReduceOp op, Backward &backward) {
  Transposer t(op, backward);
  t.send([&](Value x) -> Value {
    return BroadcastOp::create(t.builder, x, op.getRoot(), t.group);
  });
  return success();
}

LogicalResult identity(Operation *op, LocalGrad &step) {
  step.add(op->getOperand(0), step.get(op->getResult(0)));
  return success();
}

} // namespace

void attachCollectiveRules(MLIRContext *context) {
  attachRule<allReduce, AllReduceOp>(context);
  attachRule<allGather, AllGatherOp>(context);
  attachRule<reduceScatter, ReduceScatterOp>(context);
  attachRule<slice, SliceOp>(context);
  attachRule<allToAll, AllToAllOp>(context);
  attachRule<permute, PermuteOp>(context);
  attachRule<broadcast, BroadcastOp>(context);
  attachRule<reduce, ReduceOp>(context);
  attachLocalRule<identity, VaryOp, AssumeSharedOp>(context);
}

} // namespace mlir::shoal
