#include "Compiler/Pipelines/OptionTable.h"
#include "Compiler/Pipelines/Stages.h"
#include "Manifest.h"
#include "Views/Views.h"
#include "shoal/Compiler/Passes.h"
#include "shoal/Dialect/Nccl/Nccl.h"
#include "shoal/Dialect/Shoal/TargetAttrs.h"
#include "shoal/Runtime/Error.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_REPORTPASS
#include "shoal/Compiler/Passes.h.inc"
namespace {

struct ReportPass final : impl::ReportPassBase<ReportPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    CompileOptions options = given;
    auto run = [&](OpPassManager &checks) {
      return runPipeline(checks, module);
    };
    if (failed(resume(module, options, run)))
      return signalPassFailure();
    std::optional<runtime::Manifest> manifest = buildManifest(module, options);
    runtime::OutputFiles files;
    if (!manifest || failed(writeViews(module, *manifest, options, {}, files)))
      return signalPassFailure();
    if (forEmit) {
      attachManifest(module, *manifest);
    } else {
      module->removeAttr(stageAttrName);
      module->removeAttr(loweredWithAttrName);
      if (std::string text = printOptions(options, OptionKind::Semantic);
          !text.empty())
        module->setAttr(loweredWithAttrName,
                        StringAttr::get(&getContext(), text));
    }
    try {
      if (!report.empty())
        files.add(report).write(toJson(manifest->report));
      files.commit();
    } catch (const runtime::Error &error) {
      emitError(module.getLoc()) << error.what();
      signalPassFailure();
    }
  }
};

} // namespace
} // namespace mlir::shoal
