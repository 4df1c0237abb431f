/// \file
/// The patterns of `shoal-expand-math`.

#ifndef SHOAL_TARGET_SCALAR_EXPANSIONS_H
#define SHOAL_TARGET_SCALAR_EXPANSIONS_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::shoal {

/// Computes on f16, bf16 and fp8 in f32, and converts to and from the last two
/// with integer ops.
void populateNarrowFloatPatterns(RewritePatternSet &patterns);

/// Branch-free polynomials for f32 functions.
void populateApproximationPatterns(RewritePatternSet &patterns);

} // namespace mlir::shoal

#endif // SHOAL_TARGET_SCALAR_EXPANSIONS_H
