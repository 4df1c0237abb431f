#include "Target/Codegen.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Process.h"
#include "llvm/Transforms/IPO/Internalize.h"

#include <dlfcn.h>
#include <filesystem>

namespace mlir::shoal {

using namespace llvm;
using Path = std::filesystem::path;

/// Where NVIDIA's wheel puts the toolkit below a folder of Python packages.
constexpr StringLiteral wheelFolder = "nvidia/cu13";

/// Those of the active Python environment, and the one that holds this library.
static void addWheels(std::vector<Path> &toolkits) {
  for (StringRef variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    std::optional<std::string> prefix = sys::Process::GetEnv(variable);
    if (!prefix || prefix->empty())
      continue;
    toolkits.emplace_back(*prefix);
    std::error_code error;
    for (sys::fs::directory_iterator entry(*prefix + "/lib", error), end;
         !error && entry != end; entry.increment(error))
      if (Path python = entry->path();
          python.filename().string().starts_with("python3"))
        toolkits.push_back(python / "site-packages" / wheelFolder.str());
  }
  Dl_info own;
  if (!dladdr(&wheelFolder, &own))
    return;
  for (Path folder = own.dli_fname; folder.has_relative_path();
       folder = folder.parent_path())
    if (is_contained({"site-packages", "dist-packages"}, folder.filename()))
      toolkits.push_back(folder / wheelFolder.str());
}

/// A toolkit that the user names is the only one.
static std::vector<Path> getToolkits() {
  for (StringRef variable : {"CUDA_HOME", "CUDA_PATH"})
    if (auto root = sys::Process::GetEnv(variable); root && !root->empty())
      return {Path(*root)};
  std::vector<Path> toolkits;
  addWheels(toolkits);
  for (Path usual :
       {SHOAL_BUILD_TOOLKIT, "/usr/local/cuda", "/opt/cuda", "/usr/lib/cuda"})
    if (!usual.empty() && !is_contained(toolkits, usual))
      toolkits.push_back(usual);
  return toolkits;
}

static Error withRemedy(const Twine &problem) {
  return createStringError(
      problem +
      "; set CUDA_HOME to the folder of a CUDA toolkit, or unset it "
      "and run 'pip install nvidia-nvvm' in the active Python environment");
}

static Expected<std::string> findLibdevice() {
  std::vector<std::string> tried;
  for (const Path &toolkit : getToolkits()) {
    tried.push_back(toolkit / "nvvm/libdevice/libdevice.10.bc");
    if (sys::fs::exists(tried.back()))
      return tried.back();
  }
  return withRemedy("found no " + join(tried, " or "));
}

Error linkLibdevice(Module &kernels) {
  Expected<std::string> path = findLibdevice();
  if (!path)
    return path.takeError();
  ErrorOr<std::unique_ptr<MemoryBuffer>> file = MemoryBuffer::getFile(*path);
  if (!file)
    return withRemedy("cannot read " + *path + ": " +
                      file.getError().message());
  Expected<std::unique_ptr<Module>> library =
      getOwningLazyBitcodeModule(std::move(*file), kernels.getContext());
  if (!library)
    return withRemedy("cannot read " + *path + ": " +
                      toString(library.takeError()));
  (*library)->setTargetTriple(kernels.getTargetTriple());
  (*library)->setDataLayout(kernels.getDataLayout());

  auto hide = [](Module &module, const StringSet<> &linked) {
    internalizeModule(module, [&](const GlobalValue &value) {
      return !linked.contains(value.getName());
    });
  };
  if (Linker::linkModules(kernels, std::move(*library), Linker::LinkOnlyNeeded,
                          hide))
    return withRemedy("cannot link " + *path);
  return Error::success();
}

} // namespace mlir::shoal
