#include "shoal/Compiler/Compile.h"
#include "Compiler/Pipelines/TargetDescription.h"
#include "Compiler/Search/Search.h"
#include "Fingerprint.h"
#include "Manifest.h"
#include "Target/Lowering.h"
#include "Views/Views.h"
#include "shoal/Compiler/Registration.h"
#include "shoal/Compiler/Source.h"
#include "shoal/Compiler/Tool.h"
#include "shoal/Runtime/Error.h"
#include "shoal/Target/Emit.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/raw_sha1_ostream.h"

#include <list>

namespace mlir::shoal {

namespace {

/// Comments, spacing and source locations do not count.
std::string digest(ModuleOp module, const CompileOptions &options) {
  llvm::raw_sha1_ostream stream;
  stream.SetBufferSize(1 << 16);
  stream << options.entry;
  module.print(stream, getExactPrintingFlags().printGenericOpForm());
  return llvm::toHex(stream.sha1(), /*LowerCase=*/true);
}

/// Takes a module from whichever stage it is at to an image.
class Driver {
public:
  Driver(MLIRContext *context, CompileOptions options,
         llvm::MemoryBufferRef source, runtime::OutputFiles *files)
      : options(std::move(options)), source(source),
        files(files ? *files : own),
        manager(context, ModuleOp::getOperationName()) {
    applyDefaultTimingManagerCLOptions(timer);
    timing = timer.getRootScope();
    // This fails only where the process has not registered MLIR's flags.
    (void)applyPassManagerCLOptions(manager);
    manager.enableTiming(timing);
  }

  TimingScope time(StringRef name) { return timing.nest(name); }

  std::optional<runtime::Image> compile(ModuleOp module) {
    try {
      std::optional<runtime::Image> image = build(module);
      if (image)
        own.commit();
      return image;
    } catch (const runtime::Error &error) {
      emitError(module.getLoc()) << error.what();
      return std::nullopt;
    }
  }

private:
  LogicalResult run(ModuleOp module, function_ref<void(OpPassManager &)> add,
                    bool verifies = false) {
    OpPassManager &passes = manager;
    // MLIR's timers know a pass by its address, so none may be used again.
    kept.push_back(
        std::exchange(passes, OpPassManager(ModuleOp::getOperationName())));
    add(passes);
    manager.enableVerifier(verifies);
    CrashHandler::notePasses(passes);
    return manager.run(module);
  }

  /// Runs the stages that remain.
  std::optional<runtime::Manifest> runStages(ModuleOp module) {
    CompileStage done = getStage(module);
    if (done == CompileStage::Emit) {
      if (!options.trace.empty() || !options.html.empty())
        runtime::fail(
            "--trace and --html need a program from an earlier stage");
      return buildManifest(module, options);
    }
    runtime::ModelFingerprint model = fingerprintModel(module, options.entry);
    auto lower = [&](OpPassManager &passes) {
      addLowering(passes, options, done);
    };
    // Folding can show that a root is out of range, so the end is always
    // checked.
    if (failed(run(module, lower, verifyEach)) || failed(verify(module)))
      return std::nullopt;

    std::optional<runtime::Manifest> manifest = buildManifest(module, options);
    if (!manifest ||
        failed(writeViews(module, *manifest, options, source, files)))
      return std::nullopt;
    manifest->model = std::move(model);
    if (!options.dumpDir.empty())
      attachManifest(module, *manifest);
    auto emit = [&](OpPassManager &passes) {
      addStage(passes, CompileStage::Emit, options);
    };
    return succeeded(run(module, emit)) ? std::move(manifest) : std::nullopt;
  }

  std::optional<runtime::Image> build(ModuleOp module) {
    std::string sourceDigest = digest(module, options);
    auto check = [&](OpPassManager &checks) {
      return run(module,
                 [&](OpPassManager &passes) { passes = std::move(checks); });
    };
    module.getContext()->loadDialect<ShoalDialect>();
    if (failed(verify(module)) ||
        failed(resume(module, options, check, /*isFromFile=*/true)))
      return std::nullopt;
    std::optional<Cpu> cpu = findCpu(options.cpu);
    if (!cpu)
      runtime::fail("expected the name of a processor, but got '", options.cpu,
                    "'");
    std::optional<Gpu> gpu = TargetDescription::of(options).gpu;

    bool checks = verifyEach || getStage(module) == CompileStage::Emit;
    std::optional<runtime::Manifest> manifest = runStages(module);
    auto toLlvm = [&](OpPassManager &passes) {
      addLlvmPasses(passes, *cpu, gpu);
    };
    if (!manifest ||
        (checks && failed(checkEmitted(module, gpu.has_value()))) ||
        failed(run(module, toLlvm)))
      return std::nullopt;
    manifest->sourceDigest = sourceDigest;
    manifest->cpu = cpu->name;
    manifest->cpuFeatures = cpu->features;
    TimingScope scope = time("LLVM");
    std::optional<std::string> code = generateCode(module, *cpu, gpu);
    if (!code)
      return std::nullopt;
    return runtime::Image{std::move(*manifest), std::move(*code)};
  }

  /// That would take as long as the passes do. The tests ask for it.
  bool verifyEach = llvm::sys::Process::GetEnv("SHOAL_VERIFY").has_value();
  CompileOptions options;
  llvm::MemoryBufferRef source;
  runtime::OutputFiles own, &files;
  DefaultTimingManager timer;
  TimingScope timing;
  /// One runs all the pipelines, so that MLIR numbers its files in one series.
  PassManager manager;
  std::list<OpPassManager> kept;
};

} // namespace

std::optional<runtime::Image> compile(ModuleOp module,
                                      const CompileOptions &options) {
  return Driver(module.getContext(), options, {}, nullptr).compile(module);
}

std::optional<runtime::Image>
compile(std::unique_ptr<llvm::MemoryBuffer> source,
        const CompileOptions &options, raw_ostream &diagnostics,
        runtime::OutputFiles *files) {
  std::optional<runtime::Image> image;
  runOnLargeStack([&] {
    DialectRegistry registry;
    registerDialects(registry);
    MLIRContext context(registry, MLIRContext::Threading::DISABLED);
    context.printOpOnDiagnostic(false);
    Driver driver(&context, options, *source, files);
    llvm::SourceMgr sources;
    sources.AddNewSourceBuffer(std::move(source), SMLoc());
    SourceMgrDiagnosticHandler handler(sources, &context, diagnostics);
    ParserConfig config(&context, /*verifyAfterParse=*/false);
    TimingScope parsing = driver.time("Parser");
    auto module = parseSourceFile<ModuleOp>(sources, config);
    parsing.stop();
    if (!module)
      return;
    // A module that the file leaves out has no line of its own.
    if (auto place = dyn_cast<FileLineColLoc>(module->getLoc());
        place && place.getLine() == 0 && !module->getBody()->empty())
      module.get()->setLoc(module->getBody()->front().getLoc());
    image = driver.compile(*module);
  });
  return image;
}

} // namespace mlir::shoal
