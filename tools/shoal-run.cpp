/// \file
/// Compiles a program for this machine, and runs it.

#include "shoal/Compiler/Compile.h"
#include "shoal/Compiler/Source.h"
#include "shoal/Runtime/Error.h"
#include "shoal/Runtime/Runner.h"

int main(int argc, char **argv) {
  using namespace shoal::runtime;
  mlir::shoal::CompileOptions compileOptions;
  RunOptions runOptions;
  Tool tool{"shoal-run", "Compiles a program and runs it on its replicas.",
            describeOptions(compileOptions), [&](const std::string &file) {
              std::optional<Image> image = compile(
                  mlir::shoal::readSource(file), compileOptions, llvm::errs());
              if (!image)
                failQuietly();
              mlir::shoal::releaseCompilerMemory();
              run(*image, runOptions);
            }};
  std::ranges::move(describeOptions(runOptions),
                    std::back_inserter(tool.options));
  return runTool(tool, argc, argv);
}
