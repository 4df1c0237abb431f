/// \file
/// `shoal-emit FILE CPU OUT` writes the bare shared object for a lowered
/// module, so that tests can load it or disassemble it.

#include "shoal/Compiler/Registration.h"
#include "shoal/Target/Emit.h"

#include "mlir/Parser/Parser.h"
#include "llvm/Support/Error.h"

int main(int argc, char **argv) {
  using namespace mlir;
  std::optional<mlir::shoal::Cpu> cpu =
      mlir::shoal::findCpu(argc == 4 ? argv[2] : "");
  if (!cpu) {
    llvm::errs() << "expected a module, the name of a CPU and an output\n";
    return 1;
  }
  DialectRegistry registry;
  mlir::shoal::registerDialects(registry);
  MLIRContext context(registry);
  auto module = parseSourceFile<ModuleOp>(argv[1], &context);
  if (!module)
    return 1;
  FailureOr<std::string> code = mlir::shoal::emitCode(*module, *cpu);
  if (failed(code))
    return 1;
  llvm::ExitOnError()(llvm::writeToOutput(argv[3], [&](raw_ostream &out) {
    out << *code;
    return llvm::Error::success();
  }));
}
