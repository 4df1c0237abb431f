#include "shoal/Analysis/Equality.h"
#include "Exchanges.h"
#include "ReplicaConstants.h"

#include "mlir/Analysis/DataFlowFramework.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::shoal {
namespace {

/// What is known of a value. Nothing is set before it is first reached.
struct Fact {
  bool operator==(const Fact &) const = default;

  Partition equal, bits;
  ReplicaConstant known;
};

struct FactState final : AnalysisState {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(FactState)
  using AnalysisState::AnalysisState;

  void print(raw_ostream &os) const override { os << fact.equal.getKey(); }

  Fact fact;
  /// The values whose facts follow from this one.
  SmallVector<Value, 2> readers;
  bool isStale = false;
};

Operation *getOwner(Value value) {
  Operation *op = value.getDefiningOp();
  return op ? op : value.getParentBlock()->getParentOp();
}

bool isEmpty(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type && llvm::is_contained(type.getShape(), 0);
}

/// Whether `op` may give equal operands unequal results.
bool isOpaque(Operation *op) {
  return isa<CallOpInterface>(op) ||
         (op->getNumRegions() == 0 && !isa<BarrierOp>(op) &&
          !isMemoryEffectFree(op));
}

} // namespace

/// Facts start as hopeful as they can and only ever lose equalities. Upstream's
/// sparse analysis is no base for this: it leaves out that a branch's results
/// depend on its condition, does not enter `linalg` bodies, and visits all that
/// a loop carries when one of those values changes.
class Equality::Flow final : public DataFlowAnalysis {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Flow)

  Flow(DataFlowSolver &solver, Equality &equality)
      : DataFlowAnalysis(solver), solver(solver), equality(equality),
        partitions(equality.partitions), constants(partitions),
        exchanges(partitions) {}

  LogicalResult initialize(Operation *op) override {
    for (Region &region : op->getRegions())
      for (Block &block : region) {
        llvm::for_each(block.getArguments(), [&](Value v) { reach(v); });
        for (Operation &inner : block)
          (void)initialize(&inner);
      }
    llvm::for_each(op->getResults(), [&](Value v) { reach(v); });
    return success();
  }

  LogicalResult visit(ProgramPoint *point) override {
    for (Value value : std::exchange(stale[point->getPrevOp()], {})) {
      getOrCreate<FactState>(value)->isStale = false;
      update(value, Sources(value));
    }
    return success();
  }

  Fact lookUp(Value value) const {
    const auto *state = solver.lookupState<FactState>(value);
    return state ? state->fact : Fact();
  }

  Fact getControl(Operation *op) {
    if (auto loop = dyn_cast<scf::ForOp>(op); loop && !loop.getUnsignedCmp())
      if (ReplicaConstant tripCount = constants.computeTripCount(
              lookUp(loop.getLowerBound()).known,
              lookUp(loop.getUpperBound()).known, lookUp(loop.getStep()).known))
        return fromConstant(tripCount);
    return meet(getControls(op));
  }

private:
  void reach(Value value) {
    Sources sources(value);
    for (Value source : sources.getAll())
      getOrCreate<FactState>(source)->readers.push_back(value);
    update(value, sources);
  }

  void update(Value value, const Sources &sources) {
    Fact fact = infer(value, sources);
    FactState *state = getOrCreate<FactState>(value);
    if (Fact old = state->fact; old.equal)
      fact = fact.known && fact.known == old.known ? old : meet(fact, old);
    if (fact == state->fact)
      return;
    state->fact = fact;
    for (Value reader : state->readers) {
      if (std::exchange(getOrCreate<FactState>(reader)->isStale, true))
        continue;
      Operation *op = getOwner(reader);
      SmallVector<Value, 1> &values = stale[op];
      if (values.empty())
        solver.enqueue({getProgramPointAfter(op), this});
      values.push_back(reader);
    }
  }

  Fact infer(Value value, const Sources &sources) {
    if (isEmpty(value))
      return within(partitions.all());
    Operation *op = value.getDefiningOp();
    if (auto function = dyn_cast<func::FuncOp>(getOwner(value)))
      return within(equality.ofLayout(
          function.getArgAttrDict(cast<BlockArgument>(value).getArgNumber())));
    if (op) {
      if (ReplicaConstant known = constants.evaluate(
              op, [&](Value operand) { return lookUp(operand).known; }))
        return fromConstant(known);
      if (auto grouped = dyn_cast<Grouped>(op))
        return inferGrouped(grouped);
      if (isOpaque(op))
        return within(partitions.none());
    }
    if (ReplicaConstant known = getCommonConstant(sources.copied))
      return fromConstant(known);
    Fact fact = meet(meet(sources.copied), meet(sources.used));
    return sources.chooser ? meet(fact, getControl(sources.chooser)) : fact;
  }

  Fact inferGrouped(Grouped op) {
    if (isa<AssumeSharedOp>(op)) {
      Fact input = lookUp(op->getOperand(0));
      Partition claim = partitions.get(op.getGroup());
      return {partitions.join(input.equal, claim),
              partitions.join(input.bits, claim),
              {}};
    }
    auto collective = dyn_cast<Collective>(*op);
    if (!collective)
      return meet(meet(op->getOperands()),
                  within(partitions.byRank(op.getGroup())));

    Fact input = lookUp(collective.getInput());
    Fact root =
        isa<BroadcastOp, ReduceOp>(op) ? lookUp(op->getOperand(1)) : Fact();
    auto reduction = dyn_cast<Reduction>(*op);
    return {exchanges.getResult(collective, input.equal,
                                {root.equal, root.known}, false),
            exchanges.getResult(collective, input.bits, {root.bits, root.known},
                                reduction && dependsOnOrder(reduction)),
            {}};
  }

  /// The constant that all of `values` that have been reached are.
  ReplicaConstant getCommonConstant(ValueRange values) const {
    ReplicaConstant common;
    for (Value value : values) {
      Fact fact = lookUp(value);
      if (!fact.equal)
        continue;
      if (!fact.known || (common && common != fact.known))
        return {};
      common = fact.known;
    }
    return common;
  }

  static Fact within(Partition partition) { return {partition, partition, {}}; }

  Fact fromConstant(ReplicaConstant known) {
    Partition partition = constants.getPartition(known);
    return {partition, partition, known};
  }

  Fact meet(Fact a, Fact b) {
    return {
        partitions.meet(a.equal, b.equal), partitions.meet(a.bits, b.bits), {}};
  }

  Fact meet(ValueRange values) {
    Fact common = within(partitions.all());
    for (Value value : values)
      if (Fact fact = lookUp(value); fact.equal)
        common = meet(common, fact);
    return common;
  }

  DataFlowSolver &solver;
  Equality &equality;
  Partitions &partitions;
  ReplicaConstants constants;
  Exchanges exchanges;
  /// For each op in the solver's queue, which of its values to infer again.
  DenseMap<Operation *, SmallVector<Value, 1>> stale;
};

Equality::Equality(func::FuncOp function)
    : partitions(function.getContext(), getReplicas(function).value_or(1)),
      solver(std::make_unique<DataFlowSolver>()),
      flow(solver->load<Flow>(*this)) {
  // No visit fails.
  (void)solver->initializeAndRun(function);
}

Equality::~Equality() = default;

Partition Equality::of(Value value) {
  Partition equal = flow->lookUp(value).equal;
  return equal ? equal : partitions.none();
}

Partition Equality::bitsOf(Value value) {
  Partition bits = flow->lookUp(value).bits;
  return bits ? bits : partitions.none();
}

Partition Equality::ofControl(Operation *op) {
  if (llvm::any_of(getControls(op),
                   [&](Value value) { return !flow->lookUp(value).equal; }))
    return partitions.none();
  return flow->getControl(op).equal;
}

Partition Equality::reaching(Operation *op) {
  Partition together = partitions.all();
  while ((op = op->getParentOp()) && !isa<func::FuncOp>(op))
    together = partitions.meet(together, ofControl(op));
  return together;
}

Partition Equality::ofLayout(DictionaryAttr attributes) {
  Partition equal = partitions.none();
  if (!attributes)
    return equal;
  if (auto cuts = attributes.getAs<ArrayAttr>(splitAttrName)) {
    equal = partitions.all();
    for (auto cut : cuts.getAsRange<CutAttr>())
      equal = partitions.meet(equal, partitions.byRank(cut.getGroup()));
  }
  if (auto group = attributes.getAs<GroupAttr>(sharedAttrName))
    equal = partitions.join(equal, partitions.get(group));
  return equal;
}

} // namespace mlir::shoal
