#include "shoal/Compiler/Registration.h"
#include "Pipeline.h"
#include "shoal/AllPasses.h"
#include "shoal/Dialect/Host/Host.h"

#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"

namespace mlir::shoal {

void registerDialects(DialectRegistry &registry) {
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registry.insert<ShoalDialect, nccl::NcclDialect, host::HostDialect>();
  registerDerivatives(registry);
}

void registerPasses() {
  registerSinglePasses();
  registerLowering();
}

} // namespace mlir::shoal
