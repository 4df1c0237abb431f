#include "Demands.h"
#include "shoal/Transforms/Equality/Passes.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_CHECKEQUALITYPASS
#include "shoal/Transforms/Equality/Passes.h.inc"
namespace {

/// One missing reduction can spoil every weight of a model.
constexpr int maxErrors = 10;

class Checker {
public:
  explicit Checker(Equality &equality)
      : equality(equality), partitions(equality.getPartitions()) {}

  FailureOr<SmallVector<Demand>> run(func::FuncOp function) {
    function.walk([&](Collective op) {
      for (Operation *around = op->getParentOp(); around != function;
           around = around->getParentOp())
        // What lies around a checked op has been checked too.
        if (!checked.insert({around, op.getGroup()}).second ||
            failed(checkControl(op, around)))
          break;
      if (isa<BroadcastOp, ReduceOp>(op))
        checkRoot(op);
    });
    for (auto exit : function.getOps<func::ReturnOp>())
      checkResults(function, exit);
    if (errors > maxErrors)
      emitError(function.getLoc())
          << errors - maxErrors << " more errors like these are not shown";
    if (errors > 0)
      return failure();
    return std::move(demands);
  }

private:
  /// Records a demand, and returns whether an error must be shown for it.
  bool isUnmet(Value value, Partition within) {
    demands.push_back({value, within});
    return !partitions.refines(within, equality.of(value)) &&
           ++errors <= maxErrors;
  }

  LogicalResult checkControl(Collective op, Operation *around) {
    Partition group = partitions.get(op.getGroup());
    // Bounds that differ can still give the same trip count.
    bool agrees = partitions.refines(group, equality.ofControl(around));
    for (Value control : getControls(around)) {
      if ((agrees && !partitions.refines(group, equality.of(control))) ||
          !isUnmet(control, group))
        continue;
      bool isLoop = isa<LoopLikeOpInterface>(around);
      InFlightDiagnostic error =
          emitError(op.getLoc())
          << "expected all members of " << describe(op.getGroup())
          << " to reach this " << op->getName().getStringRef()
          << " together, but it is in a "
          << (isLoop ? "loop whose trip count" : "branch whose condition")
          << " may differ between them, so it could hang";
      error.attachNote(around->getLoc())
          << "the " << (isLoop ? "loop" : "branch") << " is here";
      equality.explain(error, control, group);
      break;
    }
    return success(agrees);
  }

  void checkRoot(Collective op) {
    Value root = op->getOperand(1);
    Partition group = partitions.get(op.getGroup());
    if (!isUnmet(root, group))
      return;
    InFlightDiagnostic error =
        emitError(op.getLoc())
        << "expected all members of " << describe(op.getGroup())
        << " to agree on the root of this " << op->getName().getStringRef()
        << ", but it may differ between them";
    equality.explain(error, root, group);
  }

  void checkResults(func::FuncOp function, func::ReturnOp exit) {
    DenseMap<int64_t, unsigned> states;
    for (unsigned index : llvm::seq(function.getNumArguments()))
      if (auto next =
              function.getArgAttrOfType<IntegerAttr>(index, nextAttrName))
        states[next.getValue().getSExtValue()] = index;

    for (auto [index, value] : llvm::enumerate(exit.getOperands())) {
      auto state = states.find(int64_t(index));
      bool isState = state != states.end();
      DictionaryAttr layout = isState ? function.getArgAttrDict(state->second)
                                      : function.getResultAttrDict(index);
      Partition within = equality.ofLayout(layout);
      if (!isUnmet(value, within))
        continue;
      InFlightDiagnostic error = emitError(exit.getLoc()) << "expected ";
      if (isState)
        error << "the next value of argument " << state->second;
      else
        error << "result " << index;
      if (auto name = layout.getAs<StringAttr>(nameAttrName))
        error << " ('" << name.getValue() << "')";
      error << " to be equal within " << describe(partitions.getGroup(within))
            << ", as "
            << (layout.contains(sharedAttrName) ? sharedAttrName
                                                : splitAttrName)
            << " says, but it may differ"
            << (isState ? ", so the replicas would drift apart" : "");
      equality.explain(error, value, within);
    }
  }

  Equality &equality;
  Partitions &partitions;
  SmallVector<Demand> demands;
  DenseSet<std::pair<Operation *, GroupAttr>> checked;
  int errors = 0;
};

struct CheckEqualityPass final
    : impl::CheckEqualityPassBase<CheckEqualityPass> {
  void runOnOperation() override {
    if (failed(requireReplicas(getOperation())))
      return signalPassFailure();
    Equality equality(getOperation());
    if (failed(checkDemands(getOperation(), equality)))
      signalPassFailure();
    markAllAnalysesPreserved();
  }
};

} // namespace

FailureOr<SmallVector<Demand>> checkDemands(func::FuncOp function,
                                            Equality &equality) {
  return Checker(equality).run(function);
}

} // namespace mlir::shoal
