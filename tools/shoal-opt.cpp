/// \file
/// `mlir-opt`, with Shoal's dialects and passes, and its care for files.

#include "shoal/Compiler/Registration.h"
#include "shoal/Compiler/Source.h"
#include "shoal/Runtime/CommandLine.h"
#include "shoal/Runtime/Error.h"
#include "shoal/Runtime/OutputFiles.h"

#include "mlir/InitAllPasses.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

using namespace mlir;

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

  std::unique_ptr<llvm::MemoryBuffer> source = mlir::shoal::readSource(input);
  ::shoal::runtime::OutputFiles files;
  const auto *file = output == "-" ? nullptr : &files.add(output);
  std::string text;
  bool done = false;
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
