#include "Stages.h"
#include "shoal/Compiler/Passes.h"
#include "shoal/Dialect/Shoal/Shoal.h"
#include "shoal/Runtime/Error.h"
#include "shoal/Support/OutputFiles.h"

#include "llvm/Support/FileSystem.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_ENDSTAGEPASS
#include "shoal/Compiler/Passes.h.inc"

OpPrintingFlags getExactPrintingFlags() {
  return OpPrintingFlags()
      .elideLargeElementsAttrs(INT64_MAX)
      .elideLargeResourceString(INT64_MAX)
      .printLargeElementsAttrWithHex()
      .enableDebugInfo(false)
      .skipRegions(false)
      .useLocalScope(false)
      .printValueUsers(false)
      .printUniqueSSAIDs(false)
      .printNameLocAsPrefix(false);
}

namespace {

/// The file is written at once, since it matters most if a later stage fails.
void dump(ModuleOp module, CompileStage stage, const std::string &folder) {
  if (std::error_code error = llvm::sys::fs::create_directories(folder))
    runtime::fail("cannot make the folder ", folder, ": ", error.message());
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream, getExactPrintingFlags().enableDebugInfo());
  runtime::OutputFiles files;
  files
      .add(runtime::concat(folder, "/", llvm::to_underlying(stage), "-",
                           getStageName(stage).str(), ".mlir"))
      .write(text);
  files.commit();
}

struct EndStagePass final : impl::EndStagePassBase<EndStagePass> {
  using Base::Base;
  void runOnOperation() override {
    ModuleOp module = getOperation();
    std::optional<CompileStage> done = findStage(stage, module.getLoc());
    if (!done)
      return signalPassFailure();
    module->setAttr(stageAttrName,
                    StringAttr::get(&getContext(), getStageName(*done)));
    markAllAnalysesPreserved();
    try {
      if (!dumpDir.empty())
        dump(module, *done, dumpDir);
    } catch (const runtime::Error &error) {
      emitError(module.getLoc()) << error.what();
      signalPassFailure();
    }
  }
};

} // namespace
} // namespace mlir::shoal
