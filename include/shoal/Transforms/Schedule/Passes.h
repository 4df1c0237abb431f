/// \file
/// The passes that `Passes.td` describes.

#ifndef SHOAL_TRANSFORMS_SCHEDULE_PASSES_H
#define SHOAL_TRANSFORMS_SCHEDULE_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::shoal {
#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "shoal/Transforms/Schedule/Passes.h.inc"

/// The most bytes that the temporaries of a function on buffers take at once.
int64_t getLiveBytes(Operation *function);
} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_SCHEDULE_PASSES_H
