#ifndef SHOAL_TARGET_PASSES_TD
#define SHOAL_TARGET_PASSES_TD

include "mlir/Pass/PassBase.td"

#endif // SHOAL_TARGET_PASSES_TD
