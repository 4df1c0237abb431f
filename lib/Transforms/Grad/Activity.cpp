#include "Activity.h"

#include "shoal/Dialect/Shoal/GradOps.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::shoal {

using Values = SmallVector<Value, 2>;

static Values getCarried(scf::ForOp loop, unsigned index) {
  return {loop.getRegionIterArg(index), loop.getResult(index)};
}

static Values getYieldTargets(Operation *parent, unsigned index) {
  if (auto loop = dyn_cast<scf::ForOp>(parent))
    return getCarried(loop, index);
  if (auto loop = dyn_cast<scf::WhileOp>(parent))
    return {loop.getBeforeArguments()[index]};
  if (auto kernel = dyn_cast<linalg::GenericOp>(parent))
    return {kernel.getRegionOutputArgs()[index], kernel.getResult(index)};
  return {parent->getResult(index)};
}

/// The values that change when the operand `use` does.
static Values getTargets(OpOperand &use) {
  unsigned index = use.getOperandNumber();
  return TypeSwitch<Operation *, Values>(use.getOwner())
      .Case([](StopGradientOp) { return Values(); })
      .Case([&](BarrierOp op) { return Values{op.getResult(index)}; })
      .Case([&](CustomGradOp op) {
        bool isInput = index - op.getValues().size() < op.getInputs().size();
        if (index < op.getNumResults())
          return Values{op.getResult(index)};
        return isInput ? Values(op.getResults()) : Values();
      })
      .Case<scf::YieldOp, linalg::YieldOp>([&](Operation *yield) {
        return getYieldTargets(yield->getParentOp(), index);
      })
      .Case([&](scf::ForOp loop) {
        unsigned bounds = loop.getNumControlOperands();
        return index < bounds ? Values() : getCarried(loop, index - bounds);
      })
      .Case([&](scf::WhileOp loop) { return getYieldTargets(loop, index); })
      .Case([&](scf::ConditionOp condition) {
        scf::WhileOp loop = condition.getParentOp();
        return index == 0 ? Values()
                          : Values{loop.getAfterArguments()[index - 1],
                                   loop.getResult(index - 1)};
      })
      .Case([&](linalg::GenericOp kernel) {
        return kernel.isDpsInit(&use)
                   ? getYieldTargets(kernel, index - kernel.getNumDpsInputs())
                   : Values{kernel.getMatchingBlockArgument(&use)};
      })
      .Default([&](Operation *op) {
        Values targets;
        for (Value result : op->getResults())
          if (isa<arith::BitcastOp, InvokeOp>(op) ||
              hasCotangent(result.getType()) ==
                  hasCotangent(use.get().getType()))
            targets.push_back(result);
        return targets;
      });
}

Activity::Activity(ValueRange variables, Operation *end)
    : variables(variables.begin(), variables.end()) {
  SmallVector<Value> pending(variables);
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    for (OpOperand &use : value.getUses()) {
      Operation *user = end->getBlock()->findAncestorOpInBlock(*use.getOwner());
      if (!user || !user->isBeforeInBlock(end))
        continue;
      for (Value target : getTargets(use)) {
        auto [entry, isNew] = sources.try_emplace(target);
        entry->second.push_back(value);
        if (isNew)
          pending.push_back(target);
      }
    }
  }

  Value loss = end->getOperand(0);
  if (sources.contains(loss) || this->variables.contains(loss))
    active.insert(loss);
  traceBack(active, {});
  active.remove_if([](Value value) { return !hasCotangent(value.getType()); });
}

void Activity::traceBack(SetVector<Value> &reached,
                         const DenseSet<Value> &stops) const {
  for (size_t next = 0; next < reached.size(); ++next)
    if (auto found = sources.find(reached[next]);
        found != sources.end() && !stops.contains(reached[next]))
      reached.insert_range(found->second);
}

bool Activity::hasActiveResult(Operation *op) const {
  return llvm::any_of(op->getResults(),
                      [&](Value result) { return isActive(result); });
}

SetVector<Value> Activity::getPaths(ValueRange values,
                                    ValueRange inputs) const {
  SetVector<Value> reached(values.begin(), values.end());
  DenseSet<Value> stops(inputs.begin(), inputs.end());
  traceBack(reached, stops);
  reached.remove_if([&](Value value) {
    return stops.contains(value) ||
           !(variables.contains(value) || sources.contains(value));
  });
  return reached;
}

bool Activity::bypasses(ValueRange values, ValueRange inputs) const {
  return llvm::any_of(getPaths(values, inputs),
                      [&](Value value) { return variables.contains(value); });
}

} // namespace mlir::shoal
