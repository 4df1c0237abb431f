#include "Reorder.h"
#include "TensorGraph.h"
#include "shoal/Analysis/Preconditions.h"
#include "shoal/Transforms/Schedule/Passes.h"

#include <queue>

namespace mlir::shoal {
#define GEN_PASS_DEF_ORDERPASS
#include "shoal/Transforms/Schedule/Passes.h.inc"
namespace {

/// Follows the program's own order, but runs at once whatever is ready and
/// needs no more memory than it frees.
class MemoryScheduler {
public:
  explicit MemoryScheduler(Block &block)
      : graph(block), nodes(graph.nodes), done(nodes.size()) {}

  SmallVector<Operation *> run() {
    for (int node : llvm::seq<int>(nodes.size()))
      if (nodes[node].waitsFor == 0)
        released.push_back(node);
    admit();
    while (std::optional<int> node = pick()) {
      for (int other : nodes[*node].yieldsTo)
        if (isReady(other) && isWorthYielding(*node, other))
          emit(other);
      emit(*node);
    }
    return std::move(order);
  }

private:
  using Queue = std::priority_queue<int, std::vector<int>, std::greater<>>;

  bool isReady(int node) const {
    return !done[node] && nodes[node].waitsFor == 0 &&
           nodes[node].defersTo == 0;
  }

  bool needsNoMemory(int node) const {
    int64_t growth = nodes[node].makesBytes;
    for (int tensor : nodes[node].reads)
      if (graph.tensors[tensor].unread == 1)
        growth -= graph.tensors[tensor].bytes;
    return growth <= 0 && !nodes[node].pinned;
  }

  std::optional<int> pick() {
    while (!preferred.empty() && done[preferred.back()])
      preferred.pop_back();
    for (Queue *queue : {&ready, &deferred})
      while (!queue->empty() && done[queue->top()])
        queue->pop();
    if (ready.empty())
      return deferred.empty() ? std::nullopt : std::optional(deferred.top());
    return preferred.empty() ? ready.top() : preferred.back();
  }

  /// What `other` makes comes to life before `node` has freed anything.
  bool isWorthYielding(int node, int other) const {
    return !nodes[other].pinned &&
           nodes[other].makesBytes <=
               std::max(nodes[node].makesBytes, peakBytes / 16);
  }

  void emit(int node) {
    llvm::append_range(order, nodes[node].ops);
    liveBytes += nodes[node].makesBytes;
    peakBytes = std::max(peakBytes, liveBytes);
    finish(node);
    admit();
  }

  void finish(int node) {
    done[node] = true;
    for (int index : nodes[node].reads) {
      TensorGraph::Tensor &tensor = graph.tensors[index];
      if (--tensor.unread == 0)
        liveBytes -= tensor.bytes;
      if (tensor.unread == 1)
        for (int reader : tensor.readers)
          if (isReady(reader) && needsNoMemory(reader))
            preferred.push_back(reader);
    }
    for (int writer : nodes[node].overwriters)
      if (--nodes[writer].defersTo == 0 && nodes[writer].waitsFor == 0)
        released.push_back(writer);
    for (int user : nodes[node].users)
      if (--nodes[user].waitsFor == 0)
        released.push_back(user);
  }

  /// Queues what has just become possible. It goes on top of `preferred`, so
  /// that a value is used up while it is still in the cache.
  void admit() {
    SmallVector<int> fresh;
    while (!released.empty()) {
      int node = released.pop_back_val();
      if (nodes[node].ops.empty())
        finish(node);
      else
        fresh.push_back(node);
    }
    llvm::sort(fresh, std::greater<>());
    for (int node : fresh) {
      (isReady(node) ? ready : deferred).push(node);
      if (isReady(node) && needsNoMemory(node))
        preferred.push_back(node);
    }
  }

  TensorGraph graph;
  std::vector<TensorGraph::Node> &nodes;
  std::vector<bool> done;
  SmallVector<int> released, preferred;
  /// A deferred node would overwrite what is still to be read. It runs, at the
  /// price of a copy, only when nothing else can.
  Queue ready, deferred;
  SmallVector<Operation *> order;
  int64_t liveBytes = 0, peakBytes = 0;
};

void orderBlocks(Operation *op) {
  for (Block *block : getHostBlocks(op)) {
    reorder(*block, MemoryScheduler(*block).run());
    for (Operation &inner : *block)
      orderBlocks(&inner);
  }
}

struct OrderPass final : impl::OrderPassBase<OrderPass> {
  void runOnOperation() override {
    if (failed(requireTensorProgram(getOperation())))
      return signalPassFailure();
    orderBlocks(getOperation());
  }
};

} // namespace
} // namespace mlir::shoal
