/// \file
/// `shoal-emit FILE CPU` prints the shared object for a lowered module, so that
/// tests can disassemble it.

#include "shoal/Compiler/Registration.h"
#include "shoal/Target/Emit.h"

#include "mlir/Parser/Parser.h"

int main(int argc, char **argv) {
  using namespace mlir;
  FailureOr<mlir::shoal::Cpu> cpu =
      mlir::shoal::findCpu(argc == 3 ? argv[2] : "");
  if (failed(cpu)) {
    llvm::errs() << "expected a file and the name of a CPU\n";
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
  llvm::outs() << *code;
  return 0;
}
