#include "Rules.h"
#include "Windows.h"

#include "Transforms/Utils/WideTotals.h"
#include "shoal/Analysis/Sums.h"

#include "mlir/IR/TypeUtilities.h"

#include "shoal/Transforms/Grad/GradInterfaces.cpp.inc"

namespace mlir::shoal {

static int64_t countElements(Value value) {
  auto type = dyn_cast<ShapedType>(value.getType());
  return type ? type.getNumElements() : 1;
}

Backward::Backward(Operation *end, const Activity &activity, Sharing &sharing,
                   const SymbolTable &symbols)
    : builder(end), activity(activity), sharing(sharing), symbols(symbols) {}

Backward::Scope::Scope(Backward &backward, Region &forward, Block &block)
    : together(backward.sharing.equality.ofControl(forward.getParentOp())),
      backward(backward), forward(forward), block(block),
      outer(std::exchange(backward.scope, this)), guard(backward.builder) {
  if (outer)
    together = backward.sharing.partitions.meet(together, outer->together);
  backward.builder.setInsertionPointToEnd(&block);
}

Backward::Scope::~Scope() {
  backward.scope = outer;
  backward.builder.setLoc(forward.getLoc());
}

bool Backward::Scope::accumulates(Value value) const {
  return isa<scf::ForOp>(forward.getParentOp()) &&
         !forward.isAncestor(value.getParentRegion());
}

/// So it is with a stack of layers' weights, whose cotangent is large and has
/// nothing to gain from a wider type.
bool Backward::Scope::readsEachRowOnce(Value tensor) const {
  auto loop = cast<scf::ForOp>(forward.getParentOp());
  return !backward.hasManyTerms(tensor) &&
         llvm::all_of(tensor.getUsers(), [&](Operation *user) {
           auto slice = dyn_cast<tensor::ExtractSliceOp>(user);
           auto nearest = user->getParentOfType<scf::ForOp>();
           return slice && (!nearest || nearest == loop) &&
                  takesNewRows(slice, loop);
         });
}

Type Backward::Scope::getTotalType(Value value) const {
  // A matmul cannot add to an f64 total in place, which a large one would feel.
  constexpr int64_t smallTotal = 4096, largeTripCount = 4096;
  double tripCount = 1;
  for (const Scope *around = this; around; around = around->outer) {
    if (!around->accumulates(value) || around->readsEachRowOnce(value))
      continue;
    auto loop = cast<scf::ForOp>(around->forward.getParentOp());
    std::optional<APInt> count = loop.getStaticTripCount();
    tripCount *= count ? count->roundToDouble() : largeTripCount;
  }
  if (tripCount <= 1)
    return value.getType();
  Type wide = getWideType(value.getType()),
       element = getElementTypeOrSelf(wide);
  if (!hasF32Parts(element) ||
      tripCount <=
          (countElements(value) <= smallTotal ? blockTerms : largeTripCount))
    return wide;
  auto tensor = dyn_cast<ShapedType>(wide);
  return tensor ? tensor.clone(getTypeInF64(element)) : getTypeInF64(element);
}

bool Backward::hasManyTerms(Value tensor) const {
  // A loop would widen and round what it carries in every iteration.
  for (Scope *around = scope; around; around = around->outer)
    if (isa<scf::ForOp>(around->forward.getParentOp()))
      return tensor.hasNUsesOrMore(16);
  return tensor.hasNUsesOrMore(3);
}

Partition Backward::getEqual(Value value) {
  Partition equal = sharing.of(value);
  return scope ? sharing.partitions.meet(equal, scope->together) : equal;
}

Value Backward::take(Value value, Partition whole) {
  Terms &terms = getTerms()[value];
  auto *found =
      llvm::find_if(terms, [&](Cotangent term) { return term.whole == whole; });
  if (found != terms.end()) {
    Value term = found->value;
    terms.erase(found);
    return term;
  }
  if (!scope || !scope->accumulates(value) ||
      llvm::is_contained(scope->totals, std::pair(value, whole)))
    return nullptr;
  scope->totals.emplace_back(value, whole);
  return scope->block.addArgument(scope->getTotalType(value), builder.getLoc());
}

void Backward::add(Value value, Cotangent term) {
  if (!activity.isActive(value) || countElements(value) == 0)
    return;
  if (Value total = take(value, term.whole))
    term.value = createSum(builder, widen(builder, total), term.value);
  getTerms()[value].push_back(term);
}

Terms Backward::takeAll(Value value) {
  auto *found = getTerms().find(value);
  if (found == getTerms().end())
    return {};
  for (Cotangent &term : found->second) {
    OpBuilder::InsertionGuard guard(builder);
    if (term.value.getParentBlock() == builder.getInsertionBlock())
      builder.setInsertionPointAfterValue(term.value);
    term.value = convertLike(builder, term.value, value.getType());
  }
  return std::exchange(found->second, {});
}

Cotangent Backward::takeComplete(Value value) {
  Partition equal = getEqual(value);
  return {sharing.complete(builder, takeAll(value), equal), equal};
}

InFlightDiagnostic reportNoDerivative(Operation *op) {
  InFlightDiagnostic error = emitError(op->getLoc());
  error << "expected an op with a derivative between an argument and the loss, "
           "but got '"
        << op->getName() << "'; ";
  if (isa<scf::WhileOp>(op))
    error << "use a counted loop, or ";
  error << "use shoal.stop_gradient or a custom backward function";
  return error;
}

LogicalResult Backward::sweep(llvm::iterator_range<Block::iterator> ops) {
  // A rule may replace its op.
  auto pending = llvm::to_vector(llvm::make_pointer_range(ops));
  for (Operation *op : llvm::reverse(pending)) {
    if (llvm::all_of(op->getResults(), [&](Value result) {
          return getTerms().lookup(result).empty();
        }))
      continue;
    auto differentiable = dyn_cast<Differentiable>(op);
    if (!differentiable)
      return reportNoDerivative(op);
    builder.setLoc(op->getLoc());
    if (failed(differentiable.differentiate(*this)))
      return failure();
  }
  return success();
}

/// Whether all of the cotangent of `value` will have to be summed: some user
/// differs where it is equal, or slices of it add up to its size.
bool Backward::isSummedAnyway(Value value) {
  auto [known, isNew] = summedAnyway.try_emplace(value, false);
  if (!isNew)
    return known->second;
  int64_t covered = 0;
  for (Operation *user : value.getUsers()) {
    if (!activity.hasActiveResult(user))
      continue;
    Value result = user->getResult(0);
    if (!sharing.partitions.refines(sharing.of(value), sharing.of(result)))
      return known->second = true;
    if (isa<tensor::ExtractSliceOp>(user))
      covered += countElements(result);
  }
  return known->second = covered >= countElements(value);
}

/// Whether the partial terms of `result` should go on to `inputs` unsummed.
/// There they may share a collective with other terms, become part of a
/// reduce-scatter, or leave a loop; but they must not multiply or grow.
bool Backward::canSumLater(Value result, ArrayRef<Value> inputs) {
  if (llvm::any_of(result.getUsers(), llvm::IsaPred<VaryOp>))
    return false;
  for (Scope *loop = scope; loop; loop = loop->outer)
    if (llvm::all_of(inputs, [&](Value x) { return loop->accumulates(x); }))
      return true;
  return inputs.size() == 1 &&
         (countElements(inputs[0]) <= countElements(result) ||
          isSummedAnyway(inputs[0]));
}

LogicalResult
Backward::differentiateLocal(Operation *op,
                             function_ref<LogicalResult(LocalGrad &)> rule) {
  SetVector<Value> read = getInputs(op);
  auto inputs = llvm::filter_to_vector(
      read, [&](Value x) { return activity.isActive(x); });

  // The scalars of a kernel's body have no partition.
  bool isPlain = isa<linalg::GenericOp>(op->getParentOp());
  Partition limit = sharing.partitions.all();
  if (!isPlain)
    for (Value value : read)
      limit = sharing.partitions.meet(limit, sharing.of(value));

  SmallVector<LocalGrad, 1> steps;
  for (Value result : op->getResults()) {
    Terms terms = isPlain || canSumLater(result, inputs)
                      ? takeAll(result)
                      : Terms{takeComplete(result)};
    for (Cotangent term : terms) {
      if (!term.value)
        continue;
      if (!isPlain)
        term = sharing.narrow(builder, term, limit);
      LocalGrad *step = llvm::find_if(steps, [&](const LocalGrad &other) {
        return other.whole == term.whole;
      });
      if (step == steps.end())
        step = &steps.emplace_back(*this, term.whole);
      Value &sum = step->cotangents[result];
      sum = createSum(builder, sum, term.value);
    }
  }
  return success(llvm::all_of(
      steps, [&](LocalGrad &step) { return succeeded(rule(step)); }));
}

} // namespace mlir::shoal
