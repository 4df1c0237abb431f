/// \file
/// Common subexpression elimination in linear time.

#ifndef SHOAL_TRANSFORMS_DEDUPLICATE_H
#define SHOAL_TRANSFORMS_DEDUPLICATE_H

#include "mlir/Pass/Pass.h"

namespace mlir::shoal {

/// Does what `--cse` does. That hashes an op without its regions, and so
/// compares each pair of kernels on one tensor, or of branches on one
/// condition.
std::unique_ptr<Pass> createDeduplicatePass();

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_DEDUPLICATE_H
