#include "shoal/Compiler/Registration.h"
#include "Pipeline.h"
#include "shoal/Conversion/Passes.h"
#include "shoal/Conversion/ShardToShoal/Passes.h"
#include "shoal/Dialect/Nccl/Nccl.h"
#include "shoal/Target/Passes.h"
#include "shoal/Transforms/Costs/Passes.h"
#include "shoal/Transforms/Equality/Passes.h"
#include "shoal/Transforms/Grad/Passes.h"
#include "shoal/Transforms/Padding/Passes.h"
#include "shoal/Transforms/Passes.h"
#include "shoal/Transforms/Schedule/Passes.h"
#include "shoal/Transforms/Sharding/Passes.h"
#include "shoal/Transforms/Simplify/Passes.h"

#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"

namespace mlir::shoal {

void registerDialects(DialectRegistry &registry) {
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registry.insert<ShoalDialect, nccl::NcclDialect>();
  registerDerivatives(registry);
}

void registerPasses() {
  registerShoalTransformsPasses();
  registerShoalCostsPasses();
  registerShoalEqualityPasses();
  registerShoalGradPasses();
  registerShoalPaddingPasses();
  registerShoalShardingPasses();
  registerShoalSchedulePasses();
  registerShoalSimplifyPasses();
  registerShoalConversionPasses();
  registerShoalShardToShoalPasses();
  registerShoalTargetPasses();
  registerLowering();
}

} // namespace mlir::shoal
