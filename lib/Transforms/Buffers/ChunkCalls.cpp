#include "Transforms/Utils/ChunkLoops.h"
#include "shoal/Analysis/CostModel.h"
#include "shoal/Transforms/Buffers/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_CHUNKCALLSPASS
#include "shoal/Transforms/Buffers/Passes.h.inc"
namespace {

constexpr int64_t maxUnrolled = 16;

class ChunkCallsPass final : public impl::ChunkCallsPassBase<ChunkCallsPass> {
public:
  using Base::Base;

  void runOnOperation() override {
    SymbolTableCollection symbols;
    bool overlaps = CostModel::of(getOperation()).overlaps();
    SmallVector<Operation *> launches;
    getOperation().walk([&](Operation *op) {
      if (nccl::isLaunch(op))
        launches.push_back(op);
    });
    for (Operation *launch : launches)
      if (failed(chunk(launch, overlaps, symbols)))
        return signalPassFailure();
  }

private:
  /// A group is chunked as one, since its transfers depend on each other.
  LogicalResult chunk(Operation *launch, bool overlaps,
                      SymbolTableCollection &symbols) {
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
    auto build = [&](ChunkRange chunk) {
      builder.clone(*launch)->walk([&](nccl::Call call) {
        narrow(call, nccl::getRanks(call, symbols), chunk);
      });
    };
    int64_t total = counts.front(), step = *llvm::min_element(steps);
    // A request cannot leave a loop, so only unrolled chunks stay in flight.
    if (overlaps && !needsStaging && total <= step * maxUnrolled)
      for (int64_t first = 0; first < total; first += step)
        build({builder.index(first), std::min(step, total - first)});
    else
      forEachChunk(builder, total, step, build);
    launch->erase();
    return success();
  }
};

} // namespace
} // namespace mlir::shoal
