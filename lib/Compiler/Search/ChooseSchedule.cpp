/// \file
/// How much memory the schedule may take.

#include "Trials.h"
#include "shoal/Analysis/CostModel.h"
#include "shoal/Transforms/Schedule/Passes.h"

namespace mlir::shoal {
namespace {

/// A small program may take this much for buckets, if they are worth a lot.
constexpr int64_t spareBytes = 256 << 10;

/// Returns the plans to try in turn, for temporaries that take `live` bytes now
/// and a pool of at `most` so many.
SmallVector<Plan> listCandidates(const Plan &given, int64_t live, int64_t most,
                                 bool hasLimit) {
  if (given.poolBytes)
    return {given};
  SmallVector<Plan> plans;
  auto add = [&](bool moveCalls, int64_t pool, int64_t spare) {
    Plan &plan = plans.emplace_back(given);
    plan.moveCalls = given.moveCalls.value_or(moveCalls);
    plan.poolBytes = pool;
    plan.spareBytes = given.spareBytes.value_or(spare);
  };
  // The pool has gaps, so even the first leaves some of the room. The last two
  // do not depend on the limit, so what they need is a limit that works.
  if (int64_t room = most - live; room > 0) {
    add(true, live + room / 4 * 3, hasLimit ? 0 : spareBytes);
    add(true, live + room / 4, 0);
  }
  add(true, live, 0);
  add(false, 0, 0);
  return plans;
}

using Remarks = std::vector<Diagnostic>;

/// Holds the remarks back, since they are untrue if the trial is not kept.
LogicalResult tryPlan(const Trials &trials, const Plan &plan,
                      Remarks &remarks) {
  ScopedDiagnosticHandler hold(
      trials.module.getContext(), [&](Diagnostic &diagnostic) {
        if (diagnostic.getSeverity() != DiagnosticSeverity::Remark)
          return failure();
        remarks.push_back(std::move(diagnostic));
        return success();
      });
  plan.attachTo(trials.module);
  return failure(failed(trials.run(CompileStage::Schedule, StagePart::Tail)) ||
                 failed(trials.run(CompileStage::Plan)));
}

} // namespace

LogicalResult chooseSchedule(const Trials &trials) {
  ModuleOp module = trials.module;
  int64_t limit = trials.memoryLimit;
  int64_t fixed = getResidentBytes(getOnlyFunction(module));
  int64_t live = getLiveBytes(getOnlyFunction(module));
  int64_t most = limit ? limit - fixed : live + (fixed + live) / 10;
  if (std::optional<int64_t> memory = CostModel::of(module).getMemoryBytes();
      memory && !limit && fixed + live <= *memory)
    most = std::min(most, *memory - fixed);

  auto getBytesAttr = [&](StringRef name) {
    return getOnlyFunction(module)->getAttrOfType<IntegerAttr>(name).getInt();
  };
  auto keep = [&](Remarks &remarks) {
    for (Diagnostic &remark : remarks)
      module.getContext()->getDiagEngine().emit(std::move(remark));
    return success();
  };
  OwningOpRef<ModuleOp> original = module.clone(), smallest;
  int64_t least = INT64_MAX;
  Remarks ofSmallest;
  SmallVector<Plan> plans = listCandidates(Plan::of(module), live, most, limit);
  for (const Plan &plan : plans) {
    Remarks remarks;
    if (failed(tryPlan(trials, plan, remarks)))
      return failure();
    int64_t pool = getBytesAttr(poolBytesAttrName),
            budget = plan.poolBytes.value_or(0);
    int64_t spared =
        std::clamp<int64_t>(getBytesAttr(poolLowerBoundAttrName) - budget, 0,
                            plan.spareBytes.value_or(0));
    if (pool - spared <= most || plans.size() == 1)
      return keep(remarks);
    OwningOpRef<ModuleOp> tried = trials.exchange(original->clone());
    if (pool < least && budget <= live) {
      least = pool;
      smallest = std::move(tried);
      ofSmallest = std::move(remarks);
    }
  }
  // Later trials have replaced the files of the smallest.
  if (Remarks again; !trials.options.dumpDir.empty() &&
                     failed(tryPlan(trials, Plan::of(*smallest), again)))
    return failure();
  trials.exchange(std::move(smallest));
  return keep(ofSmallest);
}

} // namespace mlir::shoal
