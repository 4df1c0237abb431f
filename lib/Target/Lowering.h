/// \file
/// The preconditions and the steps that several passes share.

#ifndef SHOAL_TARGET_LOWERING_H
#define SHOAL_TARGET_LOWERING_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::shoal {

/// Reports an error unless the functions of `module` hold only the ops and
/// types of a lowered program, and `host.matmul`.
LogicalResult checkLoweredOps(ModuleOp module);

/// Reports an error if what the `emit` stage left, which may have been edited
/// since, does not suit the target or its own kernels.
LogicalResult checkEmitted(ModuleOp module, bool forGpu);

/// Returns the one function with a body, which takes buffers and a pool, or
/// reports an error.
FailureOr<func::FuncOp> getEntry(ModuleOp module);

/// Visits, in post-order, the ops that the host itself runs: those in `module`
/// but for its nested modules and the bodies of linalg ops.
void walkHostOps(ModuleOp module, function_ref<void(Operation *)> visit);

/// What `shoal-convert-nccl-to-host` does.
LogicalResult convertNcclToHost(ModuleOp module);

/// Whether `op` lies directly in a function, or in a loop or branch that
/// `lowerToBranches` takes.
bool isInControlFlow(Operation *op);

/// Does what `convert-scf-to-cf` does to the ops in `root`, in linear time.
LogicalResult lowerToBranches(Operation *root);

} // namespace mlir::shoal

#endif // SHOAL_TARGET_LOWERING_H
