/// \file
/// Prints how many all-reduces a program has.

#include "shoal/Compiler/Registration.h"
#include "shoal/Dialect/Shoal/Shoal.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Parser/Parser.h"

int main(int argc, char **argv) {
  if (argc != 2)
    return 1;
  mlir::DialectRegistry registry;
  mlir::shoal::registerDialects(registry);
  mlir::MLIRContext context(registry);
  auto module = mlir::parseSourceFile<mlir::ModuleOp>(argv[1], &context);
  if (!module)
    return 1;
  int count = 0;
  module->walk([&](mlir::shoal::AllReduceOp) { ++count; });
  llvm::outs() << count << "\n";
  return 0;
}
