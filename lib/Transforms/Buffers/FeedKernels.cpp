#include "Chunks.h"
#include "shoal/Analysis/BufferRange.h"
#include "shoal/Analysis/LoopNest.h"
#include "shoal/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_FEEDKERNELSPASS
#include "shoal/Transforms/Passes.h.inc"
namespace {

/// A call whose result only the kernel reads.
struct Feeder {
  nccl::Call call;
  int64_t ranks;
  /// How many blocks it receives.
  int64_t blocks;
  BufferRange result;
};

/// Whether nothing but `call` and the inputs of `kernel` uses `buffer`.
bool isPrivate(Value buffer, nccl::Call call, linalg::GenericOp kernel) {
  return llvm::all_of(getUsesThroughViews(buffer), [&](OpOperand *use) {
    return use == call.findRecv() ||
           (use->getOwner() == kernel && kernel.isDpsInput(use));
  });
}

/// The kernel's loops, ordered as the fed operands lie in memory. Its outermost
/// loop runs over the rows of all blocks, and a chunk is some rows of each.
class FedKernel {
public:
  explicit FedKernel(linalg::GenericOp kernel)
      : kernel(kernel), nest(LoopNest::of(kernel)) {}

  /// Takes `feeder`, unless the kernel cannot follow its chunks.
  bool add(const Feeder &feeder) {
    SmallVector<unsigned> reads = getOperandsOn(feeder.result);
    if (reads.empty())
      return false;
    if (feeders.empty()) {
      nest.orderByOperand(reads.front());
      nest.merge();
    }
    if (nest.loops.empty() || nest.loops.front().size % feeder.blocks != 0 ||
        (!feeders.empty() && feeder.blocks != feeders.front().blocks) ||
        !llvm::all_of(
            reads,
            [&](unsigned read) { return sweeps(read, feeder.result); }) ||
        !sparesSendBuffer(feeder))
      return false;
    feeders.insert(feeders.begin(), feeder);
    return true;
  }

  void rewrite(int64_t limit) {
    if (feeders.empty())
      return;
    int64_t step = getRows();
    for (Feeder &feeder : feeders)
      step = std::min(step, getChunkCount(feeder.call, feeder.ranks, limit) /
                                getCountPerRow(feeder));
    if (step == 0 || step == getRows())
      return;

    BufferBuilder builder(kernel.getLoc(), kernel);
    forEachChunk(builder, getRows(), step,
                 [&](Chunk rows) { buildChunk(builder, rows); });
    kernel.erase();
    for (Feeder &feeder : feeders)
      feeder.call.erase();
  }

private:
  int64_t getRows() const {
    return nest.loops.front().size / feeders.front().blocks;
  }

  int64_t getCountPerRow(Feeder &feeder) const {
    return feeder.call.getCount() / getRows();
  }

  SmallVector<unsigned> getOperandsOn(const BufferRange &range) {
    SmallVector<unsigned> found;
    for (OpOperand &operand : kernel->getOpOperands())
      if (BufferRange::of(operand.get()).mayOverlap(range))
        found.push_back(operand.getOperandNumber());
    return found;
  }

  /// Whether the loops go through all of `range` as this operand, in order.
  bool sweeps(unsigned operand, const BufferRange &range) {
    int64_t elements = 1;
    for (const LoopNest::Loop &loop : llvm::reverse(nest.loops)) {
      if (loop.strides[operand] != elements)
        return false;
      elements *= loop.size;
    }
    return BufferRange::of(kernel->getOperand(operand)).isSame(range);
  }

  /// The kernel now runs before the later chunks are sent, so it may write only
  /// the part of a send buffer that has just gone.
  bool sparesSendBuffer(Feeder feeder) {
    BufferRange sent = BufferRange::of(feeder.call.findSend()->get());
    return llvm::all_of(getOperandsOn(sent), [&](unsigned operand) {
      return operand < kernel.getNumDpsInputs() ||
             (!feeder.call.movesBlocks() && sweeps(operand, sent));
    });
  }

  void buildChunk(BufferBuilder &builder, Chunk rows) {
    SmallVector<int64_t> sizes = {feeders.front().blocks, rows.count};
    for (const LoopNest::Loop &loop : llvm::drop_begin(nest.loops))
      sizes.push_back(loop.size);

    DenseMap<Value, Value> landings;
    for (Feeder &feeder : feeders) {
      int64_t perRow = getCountPerRow(feeder);
      Chunk chunk = {builder.scale(rows.first, perRow), rows.count * perRow};
      Value landing = builder.allocate(MemRefType::get(
          {feeder.blocks * chunk.count}, feeder.call.getElementType()));
      narrow(cast<nccl::Call>(builder.clone(*feeder.call)), feeder.ranks, chunk,
             landing);
      landings[feeder.result.root] = landing;
    }

    SmallVector<Value> operands;
    SmallVector<AffineMap> maps;
    AffineMap identity = builder.getMultiDimIdentityMap(sizes.size());
    for (auto [index, buffer] : llvm::enumerate(kernel->getOperands())) {
      Type element = getMemRefType(buffer).getElementType();
      if (Value landing = landings.lookup(BufferRange::of(buffer).root)) {
        operands.push_back(
            builder.view(landing, MemRefType::get(sizes, element)));
        maps.push_back(identity);
        continue;
      }
      int64_t rowStride = nest.loops.front().strides[index];
      SmallVector<int64_t> all = {rowStride * getRows()}, shape, strides;
      for (const LoopNest::Loop &loop : nest.loops)
        all.push_back(loop.strides[index]);
      SmallVector<unsigned> used;
      for (auto [loop, size, stride] : llvm::enumerate(sizes, all))
        if (stride != 0) {
          used.push_back(loop);
          shape.push_back(size);
          strides.push_back(stride);
        }
      operands.push_back(builder.view(
          buffer, getBufferType(shape, element, strides),
          builder.scale(rows.first, rowStride * getElementBytes(element))));
      maps.push_back(identity.getSubMap(used));
    }

    size_t inputs = kernel.getNumDpsInputs();
    auto tile = linalg::GenericOp::create(
        builder, ArrayRef(operands).take_front(inputs),
        ArrayRef(operands).drop_front(inputs), maps,
        SmallVector<utils::IteratorType>(sizes.size(),
                                         utils::IteratorType::parallel));
    IRMapping mapping;
    kernel.getRegion().cloneInto(&tile.getRegion(), mapping);
  }

  linalg::GenericOp kernel;
  LoopNest nest;
  /// In program order.
  SmallVector<Feeder> feeders;
};

bool isElementwise(linalg::GenericOp kernel) {
  return kernel.getNumReductionLoops() == 0 && !kernel.hasIndexSemantics() &&
         llvm::all_of(
             kernel.getIndexingMapsArray(),
             [](AffineMap map) { return map.isProjectedPermutation(); }) &&
         llvm::all_of(kernel->getOperandTypes(), isBuffer) &&
         llvm::all_of(kernel.getDpsInitsMutable(), [&](OpOperand &output) {
           return kernel.getMatchingIndexingMap(&output).isPermutation();
         });
}

/// Looks for feeders among the calls right before `kernel`.
void feed(linalg::GenericOp kernel, int64_t limit,
          SymbolTableCollection &symbols) {
  if (!isElementwise(kernel))
    return;
  FedKernel fed(kernel);
  for (Operation *op = kernel->getPrevNode(); op; op = op->getPrevNode()) {
    if (isa<memref::AllocOp>(op) || isMemoryEffectFree(op))
      continue;
    auto call = dyn_cast<nccl::Call>(op);
    if (!call || call.getRequest() || !call.findSend() || !call.findRecv() ||
        isa<nccl::ReduceOp>(op))
      break;
    Value recv = call.findRecv()->get();
    BufferRange result = BufferRange::of(recv);
    int64_t ranks = nccl::getRanks(call, symbols);
    int64_t blocks = call.hasBlocks(*call.findRecv()) ? ranks : 1;
    if (getMemRefType(recv).getRank() != 1 ||
        !result.root.getDefiningOp<memref::AllocOp>() ||
        !isPrivate(result.root, call, kernel) ||
        !fed.add({call, ranks, blocks, result}))
      break;
  }
  fed.rewrite(limit);
}

struct FeedKernelsPass final : impl::FeedKernelsPassBase<FeedKernelsPass> {
  using Base::Base;
  void runOnOperation() override {
    SymbolTableCollection symbols;
    getOperation().walk(
        [&](linalg::GenericOp kernel) { feed(kernel, chunkBytes, symbols); });
  }
};

} // namespace
} // namespace mlir::shoal
