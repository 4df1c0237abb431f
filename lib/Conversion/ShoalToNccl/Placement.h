/// \file
/// Decides which buffer each tensor is written to.

#ifndef SHOAL_CONVERSION_SHOALTONCCL_PLACEMENT_H
#define SHOAL_CONVERSION_SHOALTONCCL_PLACEMENT_H

#include "shoal/Analysis/TensorLifetimes.h"
#include "shoal/Dialect/Shoal/BufferBuilder.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::shoal {

/// Whether a kernel's result starts out as its `outs` operand.
bool isTied(OpResult result);

/// The loop's own argument that its condition passes on as this result, or
/// null. The two share a slot.
BlockArgument getForwarded(scf::WhileOp loop, unsigned result);

/// Follows the function in program order, and knows at each op which tensor
/// each writable buffer holds. A buffer is always written as a whole.
class Placement {
public:
  Placement(Operation *function, BufferBuilder &builder)
      : lifetimes(function), builder(builder) {}

  /// Chooses a buffer for each of `tensors`, which are results of `op` or the
  /// arguments of a `while`. None holds anything that is needed after `op`, or
  /// that `op` could overwrite before reading.
  SmallVector<Value> choose(Operation *op, ValueRange tensors);

  /// Whether nothing needs the memory of `tensor` once `op` has run.
  bool diesAt(Value tensor, Operation *op) const {
    return lifetimes.isDeadAfter(getOwner(tensor), op);
  }

  /// Records that `buffer` now holds `tensor`, or nothing if that is null.
  void hold(Value buffer, Value tensor);

  /// Lasts while a block is converted whose terminator passes `tensors` to
  /// `slots`. Those are kept for the values that are headed there.
  class Scope {
  public:
    Scope(Placement &placement, Block &block, ValueRange tensors,
          ValueRange slots);
    Scope(const Scope &) = delete;
    Scope &operator=(const Scope &) = delete;
    /// Forgets what the block wrote, for a sibling branch never saw it.
    ~Scope();

  private:
    Placement &placement;
    SmallVector<Value> reserved;
    size_t journalSize;
  };

private:
  void aimAt(Value slot, Value tensor, Block &block);
  bool canOverwrite(Value old, Operation *op, Value tensor) const;

  TensorLifetimes lifetimes;
  BufferBuilder &builder;
  /// What each writable buffer holds, and the other way round.
  DenseMap<Value, Value> contents, homes;
  /// The buffers that `hold` changed, each with what it held before.
  SmallVector<std::pair<Value, Value>> journal;
  /// The slot that a tensor, or what is computed over it, will be copied to.
  DenseMap<Value, Value> aims;
  DenseSet<Value> slots;
};

} // namespace mlir::shoal

#endif // SHOAL_CONVERSION_SHOALTONCCL_PLACEMENT_H
