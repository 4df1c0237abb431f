/// \file
/// Compiles a program to a file that `shoal-exec` runs.

#include "shoal/Compiler/Tool.h"
#include "shoal/Runtime/Cli/Paths.h"
#include "shoal/Support/OutputFiles.h"
#include "shoal/Target/Emit.h"

#include <iostream>
#include <unistd.h>

using namespace shoal::runtime;

namespace {
struct Paths {
  std::optional<std::string> output, report, ptx;
  GivenPaths read;
  bool summary = false;
};
} // namespace

static void compileAndWrite(const std::string &file,
                            const mlir::shoal::CompileOptions &options,
                            const Paths &paths) {
  checkApart({{"-o", paths.output.value_or("")},
              {"--report", paths.report.value_or("")},
              {"--ptx", paths.ptx.value_or("")},
              {"--html", options.html},
              {"--trace", options.trace}},
             paths.read);
  OutputFiles files;
  auto add = [&](const std::optional<std::string> &path) {
    return path ? &files.add(*path) : nullptr;
  };
  const OutputFile *output = add(paths.output), *report = add(paths.report),
                   *ptx = add(paths.ptx);
  Image image = compileFile(file, options, files);
  if (output)
    output->write(serialize(image));
  if (ptx)
    ptx->write(mlir::shoal::getPtx(image.code));
  if (report)
    report->write(toJson(image.manifest.report));
  // With nothing to make, a person gets the summary and a pipe the report.
  bool onlyReports = !output && !ptx && !files.includesStandardOutput();
  if (paths.summary || (onlyReports && (report || isatty(STDOUT_FILENO))))
    (files.includesStandardOutput() ? std::cerr : std::cout)
        << toSummary(image.manifest.report);
  else if (onlyReports)
    std::cout << toJson(image.manifest.report);
  files.commit();
}

int main(int argc, char **argv) {
  mlir::shoal::CompileOptions options;
  options.cpu = "x86-64-v3";
  Paths paths;
  Tool tool{"shoal-compile",
            "Compiles a program to one file. Without -o it checks and reports.",
            describeOptions(options), [&](const std::string &file) {
              compileAndWrite(file, options, paths);
            }};
  noteTargetFile(tool.options, paths.read);
  tool.options.push_back(
      {"-o", "FILE", "Where to write the compiled program",
       [&](const std::string &path) { paths.output = path; }});
  tool.options.push_back(
      {"--report", "FILE.json", "Where to write the sizes and calls of a step",
       [&](const std::string &path) { paths.report = path; }});
  tool.options.push_back({"--ptx", "FILE",
                          "Where to write the kernels that run on a GPU",
                          [&](const std::string &path) { paths.ptx = path; }});
  tool.options.push_back(
      {"--summary", "",
       "Print the report in words, as a terminal gets it without -o",
       [&](const std::string &) { paths.summary = true; }});
  mlir::shoal::addMlirOptions(tool.options);
  return runTool(tool, argc, argv);
}
