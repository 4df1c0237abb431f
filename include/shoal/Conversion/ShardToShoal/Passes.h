/// \file
/// The passes that `Passes.td` describes.

#ifndef SHOAL_CONVERSION_SHARDTOSHOAL_PASSES_H
#define SHOAL_CONVERSION_SHARDTOSHOAL_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::shoal {
#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "shoal/Conversion/ShardToShoal/Passes.h.inc"
} // namespace mlir::shoal

#endif // SHOAL_CONVERSION_SHARDTOSHOAL_PASSES_H
