/// \file
/// Compiles a program to a file that `shoal-exec` runs.

#include "shoal/Compiler/Compile.h"
#include "shoal/Compiler/Source.h"
#include "shoal/Runtime/Error.h"
#include "shoal/Runtime/OutputFiles.h"
#include "shoal/Target/Emit.h"

int main(int argc, char **argv) {
  using namespace shoal::runtime;
  mlir::shoal::CompileOptions options;
  options.cpu = "x86-64-v3";
  OutputFiles files;
  const OutputFile *output = nullptr, *report = nullptr, *ptx = nullptr;

  Tool tool{"shoal-compile",
            "Compiles a program to one file. Without -o it only checks.",
            describeOptions(options), [&](const std::string &file) {
              std::optional<Image> image =
                  compile(mlir::shoal::readSource(file), options, llvm::errs());
              if (!image)
                failQuietly();
              if (output)
                output->write(serialize(*image));
              if (ptx)
                ptx->write(mlir::shoal::getPtx(image->code));
              if (report)
                report->write(toJson(image->manifest.report));
              else if (!output && !ptx)
                llvm::outs() << toJson(image->manifest.report);
              files.commit();
            }};
  tool.options.push_back(
      {"-o", "FILE", "Where to write the compiled program",
       [&](const std::string &path) { output = &files.add(path); }});
  tool.options.push_back(
      {"--report", "FILE.json", "Where to write the sizes and calls of a step",
       [&](const std::string &path) { report = &files.add(path); }});
  tool.options.push_back(
      {"--ptx", "FILE", "Where to write the kernels that run on a GPU",
       [&](const std::string &path) { ptx = &files.add(path); }});
  return runTool(tool, argc, argv);
}
