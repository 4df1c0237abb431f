#include "shoal/CAPI/Compilation.h"
#include "shoal/CAPI/IR.h"
#include "shoal/Compiler/Compile.h"
#include "shoal/Compiler/Registration.h"
#include "shoal/Compiler/Source.h"
#include "shoal/Runtime/Error.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/CAPI/IR.h"

using namespace shoal::runtime;
using mlir::shoal::CompileOptions;

static CompileOptions parseFlags(const char *const *flags) {
  std::vector<std::string> words;
  for (; flags && *flags; ++flags)
    words.emplace_back(*flags);
  CompileOptions options;
  for (const std::string &word : applyOptions(describeOptions(options), words))
    fail("expected a flag, but got '", word, "'");
  return options;
}

ShoalCompilation *shoalCompile(const char *source, size_t size,
                               const char *name, const char *const *flags) {
  auto *compilation = new ShoalCompilation;
  llvm::raw_string_ostream diagnostics(compilation->diagnostics);
  try {
    if (!source || !name)
      fail("expected a source and its name, but got null");
    CompileOptions options = parseFlags(flags);
    auto text = llvm::MemoryBuffer::getMemBufferCopy({source, size}, name);
    compilation->image = compile(mlir::shoal::prepareSource(std::move(text)),
                                 options, diagnostics);
  } catch (const std::exception &error) {
    diagnostics << error.what() << "\n";
  }
  return compilation;
}

ShoalCompilation *shoalCompileModule(MlirModule module,
                                     const char *const *flags) {
  // The copy is compiled in a context of its own, and so under the same limits
  // as any file. Without a module, it is the source that is missing.
  std::string bytecode;
  llvm::raw_string_ostream stream(bytecode);
  bool written = !mlirModuleIsNull(module) &&
                 succeeded(writeBytecodeToFile(unwrap(module), stream));
  return shoalCompile(written ? bytecode.data() : nullptr, bytecode.size(),
                      "<module>", flags);
}

void shoalFreeCompilation(ShoalCompilation *compilation) { delete compilation; }

const char *shoalDiagnostics(const ShoalCompilation *compilation) {
  return compilation->diagnostics.c_str();
}

const char *shoalCompiledFile(ShoalCompilation *compilation, size_t *size) {
  if (compilation->image && compilation->file.empty())
    compilation->file = serialize(*compilation->image);
  *size = compilation->file.size();
  return compilation->image ? compilation->file.data() : nullptr;
}

const char *shoalCompileFlag(size_t index) {
  static const auto flags = [] {
    CompileOptions options;
    return llvm::map_to_vector(describeOptions(options), [](const Option &one) {
      return one.valueName.empty() ? one.flag : one.flag + "=";
    });
  }();
  return index < flags.size() ? flags[index].c_str() : nullptr;
}

void shoalRegisterDialects(MlirDialectRegistry registry) {
  mlir::shoal::registerDialects(*unwrap(registry));
}

void shoalRegisterPasses() { mlir::shoal::registerPasses(); }
