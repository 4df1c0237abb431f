/// \file
/// Replaces state in the entry function's signature by chunks.

#ifndef SHOAL_TRANSFORMS_SHARDING_REPACKER_H
#define SHOAL_TRANSFORMS_SHARDING_REPACKER_H

#include "shoal/Dialect/Shoal/LogicalTensors.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::shoal {

/// The function is invalid from the first chunk until `eraseArguments`.
class Repacker {
public:
  /// Nothing in `function` may be packed yet.
  explicit Repacker(func::FuncOp function);

  /// Returns a new argument that holds `tensors` back to back. All of them are
  /// state, or none. Either group may be null.
  Value addState(ValueRange tensors, RankedTensorType type,
                 GroupAttr shardedOver, GroupAttr shared);
  void setNext(Value chunk, Value next);

  /// Returns the chunks' next values in place of their tensors'.
  void replaceResults();
  /// Erases the packed arguments, which must be unused.
  void eraseArguments();

private:
  func::FuncOp function;
  SmallVector<LogicalTensor> arguments, results;
  /// Of the old arguments and results, and then of the chunks.
  SmallVector<NamedAttrList> argumentAttrs, resultAttrs;
  BitVector packedArguments, packedResults;
  SmallVector<Value> nexts;
};

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_SHARDING_REPACKER_H
