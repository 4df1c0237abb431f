#include "Chunks.h"
#include "Feed.h"
#include "shoal/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_CHUNKCALLSPASS
#include "shoal/Transforms/Passes.h.inc"
namespace {

class ChunkCallsPass final : public impl::ChunkCallsPassBase<ChunkCallsPass> {
public:
  using Base::Base;

  void runOnOperation() override {
    SymbolTableCollection symbols;
    int64_t replicas = getReplicas(getOperation()).value_or(1);
    auto getRanks = [&](nccl::Call call) {
      return nccl::getGroup(call, symbols).getLargestSize(replicas);
    };

    if (feedBytes > 0)
      getOperation().walk([&](linalg::GenericOp kernel) {
        feedByChunks(kernel, feedBytes, getRanks);
      });
    if (chunkBytes <= 0)
      return;
    SmallVector<Operation *> launches;
    getOperation().walk([&](Operation *op) {
      if (nccl::isLaunch(op))
        launches.push_back(op);
    });
    for (Operation *launch : launches)
      if (failed(chunk(launch, getRanks)))
        return signalPassFailure();
  }

private:
  /// A group is chunked as one, since its transfers depend on each other.
  LogicalResult chunk(Operation *launch,
                      function_ref<int64_t(nccl::Call)> getRanks) {
    SmallVector<int64_t> counts, steps;
    bool isGroup = isa<nccl::GroupOp>(launch), needsStaging = false;
    launch->walk([&](nccl::Call call) {
      counts.push_back(call.getCount());
      steps.push_back(getChunkCount(call, getRanks(call), chunkBytes));
      needsStaging |= call.movesBlocks() &&
                      !nccl::hasExtensions(call, nccl::Extensions::Cuts);
    });
    if (steps == counts)
      return success();
    if (launch->getNumResults() != 0 || !llvm::all_equal(counts) ||
        (isGroup && needsStaging))
      return launch->emitError()
             << "expected a blocking call, or a blocking group of calls with "
                "one count that need no staging, to cut into chunks";

    BufferBuilder builder(launch->getLoc(), launch);
    forEachChunk(builder, counts.front(), *llvm::min_element(steps),
                 [&](Chunk chunk) {
                   builder.clone(*launch)->walk([&](nccl::Call call) {
                     narrow(call, getRanks(call), chunk);
                   });
                 });
    launch->erase();
    return success();
  }
};

} // namespace
} // namespace mlir::shoal
