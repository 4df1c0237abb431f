/// \file
/// `mlir-opt`, with Shoal's dialects and passes, and its care for files.

#include "shoal/Compiler/Registration.h"
#include "shoal/Compiler/Source.h"
#include "shoal/Compiler/Tool.h"
#include "shoal/Runtime/Cli/Paths.h"
#include "shoal/Runtime/Error.h"
#include "shoal/Runtime/Machine/Machine.h"
#include "shoal/Support/CommandLine.h"
#include "shoal/Support/OutputFiles.h"

#include "mlir/InitAllPasses.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

/// Passes name their files in their options. Only `-o` may replace the input.
static void checkFiles(ArrayRef<char *> arguments, const std::string &input,
                       const std::string &output) {
  using namespace ::shoal::runtime;
  GivenPaths targets, written;
  for (StringRef argument : arguments) {
    SmallVector<StringRef> words;
    llvm::SplitString(argument, words, " \t\n{}");
    for (StringRef word : words) {
      auto [before, path] = word.rsplit('=');
      std::string name = before.substr(before.rfind('=') + 1).ltrim('-').str();
      if (name == "target" && !Machine::isBuiltIn(path.str()))
        targets.push_back({name, path.str()});
      else if (name == "report" || name == "trace" || name == "html")
        written.push_back({name, path.str()});
    }
  }
  GivenPath result{"-o", output == "-" ? "" : output};
  checkApart(written, {result, {"the program", input}});
  written.push_back(result);
  checkApart(written, targets);
}

static bool optimize(int argc, char **argv) {
  registerAllPasses();
  mlir::shoal::registerPasses();
  DialectRegistry registry;
  mlir::shoal::registerDialects(registry);
  auto [input, output] =
      registerAndParseCLIOptions(argc, argv, "Shoal's optimizer\n", registry);
  MlirOptMainConfig config = MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    input = "/dev/null";

  checkFiles({argv, argv + argc}, input, output);
  std::unique_ptr<llvm::MemoryBuffer> source = mlir::shoal::readSource(input);
  ::shoal::runtime::OutputFiles files;
  const auto *file = output == "-" ? nullptr : &files.add(output);
  std::string text;
  bool done = false;
  mlir::shoal::CrashHandler handler;
  mlir::shoal::runOnLargeStack([&] {
    llvm::raw_string_ostream stream(text);
    done = succeeded(
        MlirOptMain(file ? stream : static_cast<raw_ostream &>(llvm::outs()),
                    std::move(source), registry, config));
  });
  if (done && file) {
    file->write(text);
    files.commit();
  }
  return done;
}

int main(int argc, char **argv) {
  return ::shoal::runtime::runGuarded("shoal-opt", [&] {
    if (!optimize(argc, argv))
      ::shoal::runtime::failQuietly();
  });
}
