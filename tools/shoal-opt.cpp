/// \file
/// `mlir-opt`, with Shoal's dialects and passes added.

#include "shoal/Compiler/Registration.h"

#include "mlir/InitAllPasses.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int main(int argc, char **argv) {
  mlir::registerAllPasses();
  mlir::shoal::registerPasses();
  mlir::DialectRegistry registry;
  mlir::shoal::registerDialects(registry);
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "Shoal's optimizer\n", registry));
}
