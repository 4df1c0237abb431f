#include "shoal/Compiler/Compile.h"
#include "../Pipelines/TargetDescription.h"
#include "Manifest.h"
#include "Outline.h"
#include "Pipeline.h"
#include "Views/Views.h"
#include "shoal/Compiler/Registration.h"
#include "shoal/Compiler/Source.h"
#include "shoal/Dialect/Shoal/TargetAttrs.h"
#include "shoal/Runtime/Error.h"
#include "shoal/Target/Emit.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/raw_sha1_ostream.h"

namespace mlir::shoal {

static bool isLowered(ModuleOp module) {
  return llvm::any_of(module.getOps<func::FuncOp>(), [](func::FuncOp function) {
    return function->hasAttr(poolBytesAttrName);
  });
}

/// Comments, spacing and source locations do not count.
static std::string digest(ModuleOp module, const CompileOptions &options) {
  llvm::raw_sha1_ostream stream;
  stream.SetBufferSize(1 << 16);
  stream << options.entry;
  module.print(stream, OpPrintingFlags().printGenericOpForm());
  return llvm::toHex(stream.sha1(), /*LowerCase=*/true);
}

static LogicalResult lower(ModuleOp module, const CompileOptions &options) {
  PassManager passes(module.getContext());
  // That would take as long as the passes do. The tests ask for it.
  passes.enableVerifier(llvm::sys::Process::GetEnv("SHOAL_VERIFY").has_value());
  if (!isLowered(module)) {
    addLowering(passes, options);
  } else {
    auto kept = module->getAttrOfType<StringAttr>(loweredWithAttrName);
    for (StringRef flag : listPromises(options))
      if (!kept || !kept.getValue().contains(flag))
        return emitError(module.getLoc())
               << "the program is lowered already, and not with --" << flag
               << "; lower it again with '" << flag
               << "', or leave the option out";
    if (options.chunkBytes || options.shardState >= 0 || !options.optimize)
      emitWarning(module.getLoc())
          << "the program is lowered already, so --chunk-bytes, "
             "--shard-state and -O0 change nothing";
    addLoweredChecks(passes, options);
  }
  // Folding can show that a root is out of range, so the end is always checked.
  return failure(failed(passes.run(module)) || failed(verify(module)));
}

static std::optional<runtime::Image> build(ModuleOp module,
                                           const CompileOptions &options,
                                           llvm::MemoryBufferRef source,
                                           runtime::OutputFiles *files) {
  std::optional<Cpu> cpu = findCpu(options.cpu);
  if (!cpu) {
    emitError(module.getLoc())
        << "expected the name of a processor, but got '" << options.cpu << "'";
    return std::nullopt;
  }
  std::optional<Gpu> gpu;
  try {
    gpu = TargetDescription::of(options).gpu;
  } catch (const runtime::Error &error) {
    emitError(module.getLoc()) << error.what();
    return std::nullopt;
  }
  std::string sourceDigest = digest(module, options);
  if (failed(verify(module)))
    return std::nullopt;
  runtime::Outline sourceOutline = outline(module, options.entry);
  if (failed(lower(module, options)))
    return std::nullopt;
  std::optional<runtime::Manifest> manifest = buildManifest(module, options);
  runtime::OutputFiles own;
  if (!manifest || failed(writeViews(module, *manifest, options, source,
                                     files ? *files : own)))
    return std::nullopt;
  manifest->sourceDigest = sourceDigest;
  manifest->outline = std::move(sourceOutline);
  manifest->cpu = cpu->name;
  manifest->cpuFeatures = cpu->features;
  std::optional<std::string> code = emitCode(module, *cpu, gpu);
  if (!code)
    return std::nullopt;
  try {
    own.commit();
  } catch (const runtime::Error &error) {
    emitError(module.getLoc()) << error.what();
    return std::nullopt;
  }
  return runtime::Image{std::move(*manifest), std::move(*code)};
}

std::optional<runtime::Image> compile(ModuleOp module,
                                      const CompileOptions &options) {
  return build(module, options, {}, nullptr);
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
    context.loadDialect<ShoalDialect>();
    llvm::MemoryBufferRef text = *source;
    llvm::SourceMgr sources;
    sources.AddNewSourceBuffer(std::move(source), SMLoc());
    SourceMgrDiagnosticHandler handler(sources, &context, diagnostics);
    ParserConfig config(&context, /*verifyAfterParse=*/false);
    auto module = parseSourceFile<ModuleOp>(sources, config);
    if (!module)
      return;
    // A module that the file leaves out has no line of its own.
    if (auto place = dyn_cast<FileLineColLoc>(module->getLoc());
        place && place.getLine() == 0 && !module->getBody()->empty())
      module.get()->setLoc(module->getBody()->front().getLoc());
    image = build(*module, options, text, files);
  });
  return image;
}

} // namespace mlir::shoal
