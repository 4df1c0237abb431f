/// \file
/// The constant data that the host program hands to the runtime or looks up.

#ifndef SHOAL_TARGET_HOST_RECORDS_H
#define SHOAL_TARGET_HOST_RECORDS_H

#include "Globals.h"
#include "shoal/Dialect/Nccl/Nccl.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::shoal {

class Records {
public:
  explicit Records(ModuleOp module);

  /// A `ShoalCall`.
  LLVM::GlobalOp addCall(nccl::Call call);
  /// A `ShoalMatmul`, for an op that `isRuntimeMatmul`.
  LLVM::GlobalOp addMatmul(linalg::BatchMatmulOp matmul);
  /// A `ShoalLaunch`, for a call that has a `launchAttrName`.
  LLVM::GlobalOp addLaunch(Operation *call);
  /// Each replica's rank, as an i64.
  LLVM::GlobalOp getRanks(RankOp rank);

private:
  struct Communicator {
    int64_t index;
    int64_t ranks;
  };

  Globals globals;
  int64_t replicas;
  DenseMap<StringAttr, Communicator> communicators;
  DenseMap<GroupAttr, LLVM::GlobalOp> rankTables;
};

} // namespace mlir::shoal

#endif // SHOAL_TARGET_HOST_RECORDS_H
