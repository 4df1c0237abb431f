/// \file
/// Takes a module up at the stage where it was left.

#include "OptionTable.h"
#include "Stages.h"
#include "TargetDescription.h"
#include "shoal/Compiler/Passes.h"
#include "shoal/Dialect/Shoal/TargetAttrs.h"
#include "shoal/Runtime/Error.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_BEGINSTAGEPASS
#include "shoal/Compiler/Passes.h.inc"

std::optional<CompileStage> findStage(StringRef name, Location loc) {
  if (const auto *found = llvm::find(stageNames, name);
      found != std::end(stageNames))
    return CompileStage(found - stageNames);
  emitError(loc) << "expected the name of a stage, but got '" << name << "'";
  return std::nullopt;
}

CompileStage getStage(ModuleOp module) {
  if (auto name = module->getAttrOfType<StringAttr>(stageAttrName))
    return findStage(name, module.getLoc()).value_or(CompileStage::Input);
  // What `--shoal-lower` prints names no stage.
  for (auto function : module.getOps<func::FuncOp>())
    if (function->hasAttr(poolBytesAttrName))
      return CompileStage::Plan;
  return CompileStage::Input;
}

/// The options that are given win.
static FailureOr<CompileOptions> merge(ModuleOp module, CompileOptions recorded,
                                       CompileOptions given) {
  CompileStage done = getStage(module);
  CompileOptions merged;
  for (auto [old, wanted, result] :
       llvm::zip_equal(getOptionTable(recorded), getOptionTable(given),
                       getOptionTable(merged))) {
    StringRef was = old.value.empty() ? old.unset : old.value;
    if (!wanted.value.empty() && wanted.value != was && wanted.stage &&
        *wanted.stage <= done) {
      if (wanted.kind == OptionKind::Semantic)
        return emitError(module.getLoc())
               << "the program is lowered already, and not with --"
               << wanted.spell() << "; lower it again with '" << wanted.spell()
               << "', or leave the option out";
      emitWarning(module.getLoc())
          << "the program is lowered already, so " << wanted.option.flag
          << " can change nothing up to the end of the stage '"
          << getStageName(done) << "'";
    }
    if (const std::string &value =
            wanted.value.empty() ? old.value : wanted.value;
        !value.empty())
      result.option.set(value);
  }
  auto describe = [](const CompileOptions &options) {
    TargetDescription target = TargetDescription::of(options);
    return std::tuple(target.source, target.backend, target.extensions,
                      options.tf32);
  };
  if (done == CompileStage::Emit && describe(merged) != describe(recorded))
    return emitError(module.getLoc())
           << "expected the target and back end that the program was emitted "
              "for; start from the stage 'prepare' to change them";
  return merged;
}

LogicalResult resume(ModuleOp module, CompileOptions &options, RunPasses run,
                     bool isFromFile) {
  CompileStage done = getStage(module);
  auto print = [&] {
    return StringAttr::get(module.getContext(),
                           printOptions(options, OptionKind::Recorded));
  };
  auto text = module->getAttrOfType<StringAttr>(loweredWithAttrName);
  if (done != CompileStage::Input &&
      (isFromFile || text != print() || !module->hasAttr(stageAttrName))) {
    PipelineOptions recorded;
    std::string errors;
    llvm::raw_string_ostream stream(errors);
    if (text && failed(recorded.parseFromString(text, stream)))
      return emitError(module.getLoc())
             << loweredWithAttrName << ": " << StringRef(errors).rtrim();
    try {
      std::optional<CompileOptions> merged =
          merge(module, recorded.values, options);
      if (!merged)
        return failure();
      options = *merged;
      // `prepare` only records the extensions, so any target may follow it.
      auto own =
          module->getAttrOfType<nccl::ExtensionsAttr>(nccl::extensionsAttrName);
      if (done == CompileStage::Prepare && own &&
          own.getValue() == TargetDescription::of(recorded.values).extensions)
        module->removeAttr(nccl::extensionsAttrName);
    } catch (const runtime::Error &error) {
      return emitError(module.getLoc())
             << error.what() << "; the program was lowered with " << text;
    }
    OpPassManager checks(ModuleOp::getOperationName());
    addChecksAfter(checks, done, options);
    if (failed(run(checks)))
      return failure();
  }
  module->setAttr(loweredWithAttrName, print());
  module->setAttr(stageAttrName,
                  StringAttr::get(module.getContext(), getStageName(done)));
  return success();
}

namespace {

std::string printPasses(CompileStage stage, const CompileOptions &options) {
  OpPassManager passes(ModuleOp::getOperationName());
  addStagePasses(passes, stage, options);
  std::string text;
  llvm::raw_string_ostream stream(text);
  passes.printAsTextualPipeline(stream);
  return text;
}

LogicalResult checkPlanAgrees(ModuleOp module, const CompileOptions &options) {
  Plan plan = Plan::of(module);
  for (auto [flag, given, unset, planned] :
       {std::tuple("shard-state", options.shardState, -1, plan.shardState),
        {"shard-chunk-bytes", options.shardChunkBytes, 0, plan.shardChunkBytes},
        {"bucket-bytes", options.bucketBytes, 0, plan.bucketBytes}})
    if (given != unset && planned && given != *planned)
      return emitError(module.getLoc())
             << "expected " << flag << " to be " << *planned << ", as "
             << planAttrName << " says, but got " << given;
  return success();
}

struct BeginStagePass final : impl::BeginStagePassBase<BeginStagePass> {
  using Base::Base;

  LogicalResult begin(ModuleOp module, CompileStage wanted) {
    CompileStage done = getStage(module);
    if (llvm::to_underlying(done) + 1 != llvm::to_underlying(wanted))
      return emitError(module.getLoc())
             << "expected a module that is ready for the stage '"
             << getStageName(wanted) << "', but got one "
             << (done < wanted ? "that is only at '"
                               : "that is lowered already, to '")
             << getStageName(done) << "'";
    CompileOptions options = given;
    auto run = [&](OpPassManager &checks) {
      return runPipeline(checks, module);
    };
    if (failed(resume(module, options, run)))
      return failure();
    // The passes that follow were made before the module was read.
    std::string text = printOptions(options, OptionKind::Recorded);
    if (text != printOptions(given, OptionKind::Recorded) &&
        printPasses(wanted, options) != printPasses(wanted, given))
      return emitError(module.getLoc())
             << "expected the options that the module was lowered with: --"
             << getPipelineName(wanted) << "='" << text << "'";
    return checkPlanAgrees(module, options);
  }

  void runOnOperation() override {
    std::optional<CompileStage> wanted =
        findStage(stage, getOperation().getLoc());
    if (!wanted || failed(begin(getOperation(), *wanted)))
      signalPassFailure();
    markAllAnalysesPreserved();
  }
};

} // namespace
} // namespace mlir::shoal
