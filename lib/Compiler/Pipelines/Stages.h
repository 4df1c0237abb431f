/// \file
/// The stages, each a pipeline from one form of the module to the next.

#ifndef SHOAL_COMPILER_PIPELINES_STAGES_H
#define SHOAL_COMPILER_PIPELINES_STAGES_H

#include "shoal/Compiler/Options.h"
#include "shoal/Dialect/Shoal/Plan.h"

#include "mlir/Pass/PassManager.h"

namespace mlir::shoal {

/// The head of a stage reads nothing that trials vary, so they repeat the tail.
enum class StagePart { Whole, Head, Tail };

void addStage(OpPassManager &passes, CompileStage stage,
              const CompileOptions &options, StagePart part = StagePart::Whole);
/// The same without the passes that begin and end every stage.
void addStagePasses(OpPassManager &passes, CompileStage stage,
                    const CompileOptions &options,
                    StagePart part = StagePart::Whole);
/// Sets the target of a module that has been through `stage`, and checks it,
/// since it may have been edited.
void addChecksAfter(OpPassManager &passes, CompileStage stage,
                    const CompileOptions &options);

inline StringRef getStageName(CompileStage stage) {
  return stageNames[llvm::to_underlying(stage)];
}
/// Returns the name under which the stage is registered.
std::string getPipelineName(CompileStage stage);
/// Returns the stages after `done`, up to and including `last`.
inline auto getStagesAfter(CompileStage done,
                           CompileStage last = CompileStage::Plan) {
  return llvm::drop_begin(llvm::enum_seq_inclusive(
      std::min(done, last), last, llvm::force_iteration_on_noniterable_enum));
}

/// Returns the last stage that the verified module has been through.
CompileStage getStage(ModuleOp module);
/// Reports an error if there is no stage of that name.
std::optional<CompileStage> findStage(StringRef name, Location loc);

using RunPasses = function_ref<LogicalResult(OpPassManager &)>;

/// Completes `options` with those that the module records, records the result,
/// and checks the module. Reports an option that comes after its stage. Unless
/// `isFromFile`, it trusts a module that records just these options.
LogicalResult resume(ModuleOp module, CompileOptions &options, RunPasses run,
                     bool isFromFile = false);

/// Flags that print a module exactly, whatever MLIR's command line says.
OpPrintingFlags getExactPrintingFlags();

} // namespace mlir::shoal

#endif // SHOAL_COMPILER_PIPELINES_STAGES_H
