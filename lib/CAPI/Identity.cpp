#include "shoal/CAPI/Compiler.h"
#include "shoal/Support/CpuFeatures.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/TargetParser/Host.h"

#include <link.h>
#include <span>

using namespace shoal::runtime;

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

const char *shoalCompilerIdentity() {
  static const std::string identity = [] {
    std::string text;
    dl_iterate_phdr(appendNotes, &text);
    text += llvm::sys::getHostCPUName();
    for (const std::string &feature : knownCpuFeatures())
      if (hasCpuFeature(feature))
        text += "+" + feature;
    return text;
  }();
  return identity.c_str();
}
