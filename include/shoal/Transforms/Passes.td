#ifndef SHOAL_TRANSFORMS_PASSES_TD
#define SHOAL_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"
include "shoal/Transforms/ComputePasses.td"

#endif // SHOAL_TRANSFORMS_PASSES_TD
