#include "Residuals.h"
#include "Rules.h"
#include "Windows.h"

#include "shoal/Analysis/TensorLifetimes.h"

#include "mlir/IR/IRMapping.h"
namespace mlir::shoal {
namespace {

/// Rewrites the uses that a backward block has of a forward block's values.
/// What is cheap is redone at the block's start, and the rest is fetched.
class Restorer {
public:
  using Fetch = function_ref<Value(Value)>;
  Restorer(Block &forward, Block &backward)
      : builder(forward.getParentOp()), forward(forward), backward(backward) {
    builder.setInsertionPointToStart(&backward);
  }

  /// Drops dead ops first, so that nothing is kept for them.
  void restore(Fetch fetch) {
    Operation *first = &*builder.getInsertionPoint();
    SmallVector<OpOperand *> uses;
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(backward))) {
      bool isFirst = &op == first;
      if (!isFirst && isOpTriviallyDead(&op)) {
        op.erase();
        continue;
      }
      op.walk([&](Operation *user) {
        for (OpOperand &use : user->getOpOperands())
          if (use.get().getParentBlock() == &forward)
            uses.push_back(&use);
      });
      if (isFirst)
        break;
    }
    for (OpOperand *use : llvm::reverse(uses))
      use->set(get(use->get(), fetch));
  }

  TensorBuilder builder;
  IRMapping restored;

private:
  /// Whether `value` follows from outer values and the counter, with no sum
  /// and no call. So a loop keeps no copy of a weight that it casts or slices.
  bool isDerived(Value value) {
    if (value.getParentBlock() != &forward)
      return true;
    Operation *op = value.getDefiningOp();
    if (!op)
      return cast<BlockArgument>(value).getArgNumber() == 0;
    if (auto known = derived.find(op); known != derived.end())
      return known->second;
    auto kernel = dyn_cast<linalg::GenericOp>(op);
    bool result =
        (kernel ? isElementwise(kernel) : op->getNumRegions() == 0) &&
        isMemoryEffectFree(op) &&
        llvm::all_of(getInputs(op), [&](Value x) { return isDerived(x); });
    return derived[op] = result;
  }

  Value get(Value value, Fetch fetch) {
    if (value.getParentBlock() != &forward || restored.contains(value))
      return restored.lookupOrDefault(value);
    Operation *op = value.getDefiningOp();
    auto kernel = dyn_cast_if_present<linalg::GenericOp>(op);
    if (isReshape(op) || (kernel && isFree(kernel)) || isDerived(value)) {
      for (Value input : getInputs(op))
        get(input, fetch);
      builder.clone(*op, restored);
    } else {
      restored.map(value, fetch(value));
    }
    return restored.lookup(value);
  }

  Block &forward, &backward;
  DenseMap<Operation *, bool> derived;
};

/// Converts between integer types and `index`, reading the value as unsigned.
Value convert(TensorBuilder &builder, Value value, Type type) {
  Type from = value.getType();
  if (from == type)
    return value;
  if (from.isIndex() || type.isIndex())
    return builder.createOrFold<arith::IndexCastUIOp>(type, value);
  if (from.getIntOrFloatBitWidth() < type.getIntOrFloatBitWidth())
    return arith::ExtUIOp::create(builder, type, value);
  return arith::TruncIOp::create(builder, type, value);
}

/// Holds one value of each iteration of a loop, along its first dimension.
class Tape {
public:
  Tape(Value value, int64_t tripCount) : kept(value.getType()) {
    SmallVector<int64_t> shape{tripCount};
    Type element = kept;
    if (auto tensor = dyn_cast<RankedTensorType>(kept)) {
      llvm::append_range(shape, tensor.getShape());
      element = tensor.getElementType();
    } else if (kept.isIntOrIndex()) {
      element = IntegerType::get(kept.getContext(), 64);
    }
    type = RankedTensorType::get(shape, element);
  }

  Value write(TensorBuilder &builder, Value value, Value tape,
              Value iteration) {
    if (isa<TensorType>(kept))
      return getWindow(iteration).write(builder, value, tape);
    return tensor::InsertOp::create(
        builder, convert(builder, value, type.getElementType()), tape,
        iteration);
  }

  Value read(TensorBuilder &builder, Value tape, Value iteration) {
    if (isa<TensorType>(kept))
      return getWindow(iteration).read(builder, tape);
    return convert(builder, tensor::ExtractOp::create(builder, tape, iteration),
                   kept);
  }

  RankedTensorType type;

private:
  Window getWindow(Value iteration) {
    Window window = Window(type).narrow(0, iteration, 1);
    window.type = cast<RankedTensorType>(kept);
    return window;
  }

  Type kept;
};

/// Replaces `op` by one with its regions and more operands and results, and
/// returns the new results.
ValueRange extend(Backward &backward, Operation *op, ValueRange operands,
                  TypeRange results) {
  OpBuilder builder(op);
  SmallVector<Value> allOperands(op->getOperands());
  llvm::append_range(allOperands, operands);
  SmallVector<Type> allResults(op->getResultTypes());
  llvm::append_range(allResults, results);
  Operation *extended = createLike(builder, op, allOperands, allResults);
  for (auto [to, from] : llvm::zip(extended->getRegions(), op->getRegions()))
    to.takeBody(from);
  backward.sharing.replace(op, extended);
  return extended->getResults().take_back(results.size());
}

void appendYield(Block &block, Value value) {
  Operation *yield = block.getTerminator();
  yield->insertOperands(yield->getNumOperands(), value);
}

/// Runs `loop` up to the restorer's counter, and then its body once more.
void replay(scf::ForOp loop, Restorer &restorer, IRMapping &again) {
  Value counter = restorer.restored.lookup(loop.getInductionVar());
  auto before = cast<scf::ForOp>(restorer.builder.clone(*loop));
  before.setUpperBound(counter);
  again.map(loop.getInductionVar(), counter);
  again.map(loop.getRegionIterArgs(), before.getResults());
  for (Operation &op : loop.getBody()->without_terminator())
    restorer.builder.clone(op, again);
}

} // namespace

Operation *createLike(OpBuilder &builder, Operation *model, ValueRange operands,
                      TypeRange results) {
  OperationState state(model->getLoc(), model->getName(), operands, results,
                       model->getAttrs());
  for (unsigned count = model->getNumRegions(); count > 0; --count)
    state.addRegion();
  return builder.create(state);
}

Value computeTripCount(TensorBuilder &builder, scf::ForOp loop) {
  using namespace arith;
  Value begin = loop.getLowerBound(), end = loop.getUpperBound();
  end = loop.getUnsignedCmp() ? builder.createOrFold<MaxUIOp>(end, begin)
                              : builder.createOrFold<MaxSIOp>(end, begin);
  Value span = builder.createOrFold<SubIOp>(end, begin);
  return convert(builder,
                 builder.createOrFold<CeilDivUIOp>(span, loop.getStep()),
                 builder.getIndexType());
}

LogicalResult provideResiduals(Backward &backward, scf::ForOp loop,
                               Value tripCount, Block &body) {
  using namespace arith;
  Block &forward = *loop.getBody();
  Value counter = loop.getInductionVar();
  Restorer restorer(forward, body);
  TensorBuilder &builder = restorer.builder;
  Value iteration = SubIOp::create(
      builder, SubIOp::create(builder, tripCount, builder.index(1)),
      body.getArgument(0));
  Value distance = MulIOp::create(
      builder, convert(builder, iteration, counter.getType()), loop.getStep());
  restorer.restored.map(
      counter, AddIOp::create(builder, loop.getLowerBound(), distance));

  std::optional<int64_t> count = getConstantIntValue(tripCount);
  if (!count) {
    IRMapping again;
    restorer.restore([&](Value value) {
      if (!again.contains(counter))
        replay(loop, restorer, again);
      return again.lookup(value);
    });
    return again.contains(counter) ? checkRepeatable(loop) : success();
  }

  TensorBuilder before(loop), inside(loop);
  inside.setInsertionPointToStart(&forward);
  Value ownIteration =
      convert(inside,
              DivUIOp::create(
                  inside, SubIOp::create(inside, counter, loop.getLowerBound()),
                  loop.getStep()),
              inside.getIndexType());
  SmallVector<Value> blanks;
  SmallVector<Operation *> stubs;
  restorer.restore([&](Value value) {
    Tape tape(value, *count);
    blanks.push_back(createEmpty(before, loop.getLoc(), tape.type));
    inside.setInsertionPointAfterValue(isa<OpResult>(value) ? value
                                                            : ownIteration);
    appendYield(forward,
                tape.write(inside, value,
                           forward.addArgument(tape.type, loop.getLoc()),
                           ownIteration));
    // It stands for the full tape until the loop that returns that is made.
    stubs.push_back(tensor::EmptyOp::create(builder, tape.type, ValueRange()));
    return tape.read(builder, stubs.back()->getResult(0), iteration);
  });
  ValueRange tapes = extend(backward, loop, blanks, TypeRange(blanks));
  for (auto [stub, tape] : llvm::zip_equal(stubs, tapes))
    replace(stub, tape);
  return success();
}

void provideResiduals(Backward &backward, Operation *branch,
                      ArrayRef<Block *> arms) {
  SmallVector<Operation *> stubs;
  SmallVector<Type> types;
  for (auto [region, arm] : llvm::zip_equal(branch->getRegions(), arms)) {
    Restorer restorer(region.front(), *arm);
    restorer.restore([&](Value value) {
      for (Region &other : branch->getRegions()) {
        TensorBuilder builder(other.front().getTerminator());
        appendYield(other.front(), &other == value.getParentRegion()
                                       ? value
                                       : createZeros(builder, value.getType()));
      }
      types.push_back(value.getType());
      stubs.push_back(UnrealizedConversionCastOp::create(
          restorer.builder, value.getType(), ValueRange()));
      return stubs.back()->getResult(0);
    });
  }
  ValueRange kept = extend(backward, branch, {}, types);
  for (auto [stub, value] : llvm::zip_equal(stubs, kept))
    replace(stub, value);
}

} // namespace mlir::shoal
