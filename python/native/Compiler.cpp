#include "Compiler.h"

#include "shoal/Compiler/Compile.h"
#include "shoal/Compiler/Source.h"
#include "shoal/Runtime/Error.h"
#include "shoal/Support/CpuFeatures.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/TargetParser/Host.h"

#include <link.h>

namespace shoal::python {

using namespace runtime;

std::map<std::string, bool> compileFlags() {
  mlir::shoal::CompileOptions options;
  std::map<std::string, bool> flags;
  for (const Option &option : describeOptions(options))
    flags[option.flag] = !option.valueName.empty();
  return flags;
}

std::pair<Image, std::string> compile(std::string_view source,
                                      const std::string &name,
                                      const std::vector<std::string> &words) {
  mlir::shoal::CompileOptions options;
  applyOptions(describeOptions(options), words);
  std::string diagnostics;
  llvm::raw_string_ostream stream(diagnostics);
  std::optional<Image> image =
      compile(mlir::shoal::prepareSource(
                  llvm::MemoryBuffer::getMemBufferCopy(source, name)),
              options, stream);
  diagnostics = llvm::StringRef(diagnostics).rtrim().str();
  if (!image)
    throw Error(diagnostics);
  return {std::move(*image), diagnostics};
}

/// Appends the notes of a library that takes part in compiling. One of them is
/// its build id, a hash of its contents.
static int appendNotes(dl_phdr_info *library, size_t, void *identity) {
  llvm::StringRef name = llvm::StringRef(library->dlpi_name).rsplit('/').second;
  if (!name.starts_with("libShoalCompiler") && !name.starts_with("libMLIR") &&
      !name.starts_with("libLLVM"))
    return 0;
  for (const auto &segment : std::span(library->dlpi_phdr, library->dlpi_phnum))
    if (segment.p_type == PT_NOTE)
      *static_cast<std::string *>(identity) += llvm::toHex(llvm::StringRef(
          // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives numbers
          reinterpret_cast<const char *>(library->dlpi_addr + segment.p_vaddr),
          segment.p_memsz));
  return 0;
}

std::string compilerIdentity() {
  std::string identity;
  dl_iterate_phdr(appendNotes, &identity);
  identity += llvm::sys::getHostCPUName();
  for (const std::string &feature : knownCpuFeatures())
    if (hasCpuFeature(feature))
      identity += "+" + feature;
  return identity;
}

} // namespace shoal::python
