#include "Trials.h"
#include "shoal/AllPasses.h"
#include "shoal/Dialect/Shoal/Shoal.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

#include <list>

namespace mlir::shoal {
#define GEN_PASS_DEF_SEARCHPASS
#include "shoal/Compiler/Passes.h.inc"

using Choice = LogicalResult (*)(const Trials &);

/// Returns the choice that the stage's tail needs under these options, if any.
static Choice findChoice(CompileStage stage, const CompileOptions &options) {
  if (stage == CompileStage::Distribute && options.memoryLimit)
    return chooseBlocks;
  if (stage == CompileStage::Schedule && options.optimize)
    return chooseSchedule;
  return nullptr;
}

void addLowering(OpPassManager &passes, const CompileOptions &options,
                 CompileStage done) {
  for (CompileStage stage : getStagesAfter(done)) {
    if (findChoice(stage, options))
      return passes.addPass(createSearchPass({/*apply=*/true, options}));
    addStage(passes, stage, options);
  }
}

static LogicalResult requireOnlyFunction(ModuleOp module) {
  if (llvm::hasSingleElement(module.getOps<func::FuncOp>()) &&
      !getOnlyFunction(module).isExternal())
    return success();
  return emitError(module.getLoc())
         << "expected a lowered module to hold one function, with a body";
}

int64_t getResidentBytes(func::FuncOp entry) {
  SmallVector<Type> types(entry.getArgumentTypes());
  for (auto constant :
       entry->getParentOfType<ModuleOp>().getOps<memref::GlobalOp>())
    types.push_back(constant.getType());
  int64_t bytes = 0;
  for (Type type : types)
    if (auto buffer = dyn_cast<MemRefType>(type); buffer && isBuffer(buffer))
      bytes += getBytes(buffer);
  return bytes;
}

LogicalResult Trials::run(CompileStage stage, StagePart part) const {
  OpPassManager passes(ModuleOp::getOperationName());
  addStage(passes, stage, options, part);
  return runPasses(passes);
}

LogicalResult Trials::finish() const {
  for (CompileStage stage : getStagesAfter(getStage(module))) {
    Choice choose = findChoice(stage, options);
    if (stage <= getStage(module))
      continue;
    if (failed(run(stage, choose ? StagePart::Head : StagePart::Whole)))
      return failure();
    if (choose &&
        (failed(requireOnlyFunction(module)) || failed(choose(*this))))
      return failure();
  }
  return success();
}

OwningOpRef<ModuleOp> Trials::exchange(OwningOpRef<ModuleOp> other) const {
  OwningOpRef<ModuleOp> old = module.cloneWithoutRegions();
  old->getBodyRegion().takeBody(module.getBodyRegion());
  module.getBodyRegion().takeBody(other->getBodyRegion());
  module->setDiscardableAttrs(other.get()->getDiscardableAttrDictionary());
  return old;
}

Trials Trials::withoutDumps() const {
  Trials copy = *this;
  copy.options.dumpDir.clear();
  return copy;
}

namespace {

struct SearchPass final : impl::SearchPassBase<SearchPass> {
  using Base::Base;

  /// The module may record any options, so this covers each optional pass.
  void getDependentDialects(DialectRegistry &registry) const override {
    CompileOptions most = given;
    most.chunkBytes = 1;
    most.wire = "bf16";
    most.optimize = most.checkShared = true;
    OpPassManager passes(ModuleOp::getOperationName());
    for (CompileStage stage : getStagesAfter(CompileStage::Input))
      addStage(passes, stage, most);
    passes.addNestedPass<func::FuncOp>(createSplitByHostsPass());
    passes.addNestedPass<func::FuncOp>(createKeepScalarsOnDevicePass());
    passes.getDependentDialects(registry);
  }

  LogicalResult search(Trials &trials) {
    if (apply)
      return trials.finish();
    OwningOpRef<ModuleOp> original = trials.exchange(trials.module.clone());
    LogicalResult result = trials.withoutDumps().finish();
    Plan::of(*trials.exchange(std::move(original))).attachTo(trials.module);
    return result;
  }

  void runOnOperation() override {
    // MLIR's timers know a pass by its address, so none may be used again.
    std::list<OpPassManager> kept;
    auto run = [&](OpPassManager &passes) {
      // Analyses may be of functions that have since been exchanged.
      getAnalysisManager().clear();
      return runPipeline(kept.emplace_back(std::move(passes)), getOperation());
    };
    CompileOptions options = given;
    if (failed(resume(getOperation(), options, run)))
      return signalPassFailure();
    if (Trials trials{getOperation(), options, run}; failed(search(trials)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mlir::shoal
