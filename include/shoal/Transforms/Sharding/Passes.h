/// \file
/// The passes that `Passes.td` describes.

#ifndef SHOAL_TRANSFORMS_SHARDING_PASSES_H
#define SHOAL_TRANSFORMS_SHARDING_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::shoal {
#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "shoal/Transforms/Sharding/Passes.h.inc"

/// The memory that a replica may use, and how to learn what it does use.
struct MemoryBudget {
  /// 0 for no limit.
  int64_t bytes = 0;
  /// Lowers a sharded module, and returns its peak unless that fails.
  std::function<std::optional<int64_t>(ModuleOp)> measure;
};

/// At stage 3, this one takes as many blocks as fit the budget.
std::unique_ptr<Pass> createShardStatePass(const ShardStatePassOptions &options,
                                           MemoryBudget budget);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_SHARDING_PASSES_H
