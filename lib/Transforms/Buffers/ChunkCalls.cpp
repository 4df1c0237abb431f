#include "Chunks.h"
#include "shoal/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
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
    SmallVector<Operation *> launches;
    getOperation().walk([&](Operation *op) {
      if (nccl::isLaunch(op))
        launches.push_back(op);
    });
    for (Operation *launch : launches)
      if (failed(chunk(launch, symbols)))
        return signalPassFailure();
  }

private:
  /// A group is chunked as one, since its transfers depend on each other.
  LogicalResult chunk(Operation *launch, SymbolTableCollection &symbols) {
    SmallVector<int64_t> counts, steps;
    bool isGroup = isa<nccl::GroupOp>(launch), needsStaging = false;
    launch->walk([&](nccl::Call call) {
      counts.push_back(call.getCount());
      steps.push_back(
          getChunkCount(call, nccl::getRanks(call, symbols), chunkBytes));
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
                     narrow(call, nccl::getRanks(call, symbols), chunk);
                   });
                 });
    launch->erase();
    return success();
  }
};

} // namespace
} // namespace mlir::shoal
