/// \file
/// What constrains the order of a block's ops on tensors, and what it costs.

#ifndef SHOAL_TRANSFORMS_SCHEDULE_TENSORGRAPH_H
#define SHOAL_TRANSFORMS_SCHEDULE_TENSORGRAPH_H

#include "mlir/IR/Block.h"

#include <vector>

namespace mlir::shoal {

/// Nodes are numbered in program order. The counters are the user's to change.
class TensorGraph {
public:
  struct Node {
    /// Ops that stay together. None stands for a view or a scalar, which goes
    /// wherever its first user does.
    SmallVector<Operation *, 2> ops;
    SmallVector<int> users;
    int waitsFor = 0;
    /// The nodes that put a state's next value over what this one reads, and
    /// for how many such readers this one should wait.
    SmallVector<int, 1> overwriters;
    int defersTo = 0;
    /// Readers of the state that this node's work ends in. If they go first,
    /// that work can run without a break.
    SmallVector<int, 1> yieldsTo;
    SmallVector<int> reads;
    int64_t makesBytes = 0;
    bool pinned = false;
  };

  /// One that has memory of its own.
  struct Tensor {
    /// 0 unless it is a temporary of this block.
    int64_t bytes = 0;
    std::optional<int> maker;
    SmallVector<int, 2> readers;
    size_t unread = 0;
  };

  explicit TensorGraph(Block &block);

  std::vector<Node> nodes;
  std::vector<Tensor> tensors;

private:
  void formNodes();
  void connect(Operation *op);
  void addRead(int node, Value owner);
  void protectState(Value old, Value next);
  int findStartOfWork(int node) const;

  Block &block;
  DenseMap<Operation *, int> nodeOf;
  DenseMap<Value, int> tensorOf;
  /// What the terminator passes on, which has its memory anyway.
  DenseSet<Value> passed;
};

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_SCHEDULE_TENSORGRAPH_H
