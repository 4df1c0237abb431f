/// \file
/// `--shoal-lower`, which takes the tools' compile options as `name=value`.

#include "Manifest.h"
#include "Pipeline.h"
#include "Views/Views.h"
#include "shoal/Dialect/Shoal/TargetAttrs.h"
#include "shoal/Runtime/Error.h"
#include "shoal/Support/OutputFiles.h"

#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassRegistry.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::shoal {
namespace {

/// Does what the options ask beyond the IR: the memory limit, the report and
/// the views. It notes the flags that a later tool may be given again.
class ReportPass final
    : public PassWrapper<ReportPass, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ReportPass)

  ReportPass(CompileOptions options, std::string path)
      : options(std::move(options)), path(std::move(path)) {}

  StringRef getName() const override { return "ReportPass"; }

  void runOnOperation() override {
    if (std::string flags = llvm::join(listPromises(options), " ");
        !flags.empty())
      getOperation()->setAttr(loweredWithAttrName,
                              StringAttr::get(&getContext(), flags));
    std::optional<runtime::Manifest> manifest =
        buildManifest(getOperation(), options);
    runtime::OutputFiles files;
    if (!manifest ||
        failed(writeViews(getOperation(), *manifest, options, {}, files)))
      return signalPassFailure();
    try {
      if (!path.empty())
        files.add(path).write(toJson(manifest->report));
      files.commit();
    } catch (const runtime::Error &error) {
      emitError(getOperation().getLoc()) << error.what();
      signalPassFailure();
    }
  }

private:
  CompileOptions options;
  std::string path;
};

/// Spells `name=value` and `name` as flags. A switch may be given `true` or
/// `false`, as MLIR's own are.
std::vector<std::string> toFlags(StringRef text) {
  SmallVector<StringRef> words;
  llvm::SplitString(text, words);
  std::vector<std::string> flags;
  for (StringRef word : words) {
    if (word.ends_with("=false"))
      continue;
    word.consume_back("=true");
    word = word.ltrim('-');
    flags.push_back(((word == "O0" ? "-" : "--") + word).str());
  }
  return flags;
}

LogicalResult addFromText(OpPassManager &passes, StringRef text,
                          function_ref<LogicalResult(const Twine &)> onError) {
  CompileOptions options;
  std::string report;
  std::vector<runtime::Option> flags = describeOptions(options);
  flags.push_back({"--report", "FILE", "",
                   [&](const std::string &path) { report = path; }});
  try {
    runtime::applyOptions(flags, toFlags(text));
  } catch (const runtime::Error &error) {
    return onError(Twine("shoal-lower: ") + error.what());
  }
  addLowering(passes, options);
  passes.addPass(std::make_unique<ReportPass>(options, report));
  return success();
}

} // namespace

void registerLowering() {
  registerPassPipeline(
      "shoal-lower",
      "Lowers a program to nccl calls over one pool. Takes the options of "
      "shoal-compile, as in 'replicas=4 chunk-bytes=4096 O0'",
      addFromText,
      [](function_ref<void(const mlir::detail::PassOptions &)>) {});
}

} // namespace mlir::shoal
