/// \file
/// The ops that keep tensors in sharded chunks; see `docs/guide/sharding.md`.

#ifndef SHOAL_DIALECT_SHOAL_CHUNKS_H
#define SHOAL_DIALECT_SHOAL_CHUNKS_H

#include "shoal/Dialect/Shoal/Shoal.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/SymbolTable.h"

#define GET_OP_CLASSES
#include "shoal/Dialect/Shoal/ChunkOps.h.inc"

namespace mlir::shoal {

/// Where a tensor of a chunk is in the step.
enum class TensorState {
  Free,
  Hold,
  Compute,
  HoldAfterBackward,
  ReadyForReduce
};

StringRef stringifyTensorState(TensorState state);
std::optional<TensorState> symbolizeTensorState(StringRef name);

/// The chunk that `op` works on, or null if it is not such an op.
FlatSymbolRefAttr getUsedChunk(Operation *op);

} // namespace mlir::shoal

#endif // SHOAL_DIALECT_SHOAL_CHUNKS_H
