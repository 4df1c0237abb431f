#include "Chain.h"
#include "LiveBytes.h"
#include "shoal/Analysis/CostModel.h"
#include "shoal/Analysis/Remarks.h"
#include "shoal/Dialect/Shoal/Plan.h"
#include "shoal/Transforms/Schedule/Passes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_FEEDKERNELSPASS
#include "shoal/Transforms/Schedule/Passes.h.inc"
namespace {

/// A request cannot leave its iteration, so tiles that overlap are unrolled.
constexpr int64_t maxDepth = 8;
/// The share of a chain's time that a pipeline must be predicted to save, since
/// the roofline is kind to small kernels.
constexpr double leastSaving = 0.05;
/// With fewer rows a matmul no longer fills its registers.
constexpr int64_t leastReducedRows = 16;

class BlockTiler {
public:
  BlockTiler(Block &block, int64_t budget, const CostModel &costs,
             const FeedKernelsPassOptions &options,
             SymbolTableCollection &symbols)
      : steps(block, /*joinFills=*/false), live(steps), costs(costs),
        options(options), symbols(symbols),
        budget(std::max(budget, live.getPeak())) {
    if (options.chunkBytes)
      limit = options.chunkBytes;
    if (!costs.overlaps() && costs.getTileBytes())
      limit = std::min(limit, costs.getTileBytes());
  }

  void run() {
    for (int seed = 0, first = 0; seed < steps.size(); ++seed) {
      std::optional<Stage> call = Stage::ofCall(steps[seed].op, symbols);
      if (!call)
        continue;
      bool isOversized =
          getChunkCount(call->getCall(), call->blocks, limit) < call->rows;
      if (!isOversized && !isWorthHiding(call->getCall()))
        continue;
      Chain chain(steps, seed, std::move(*call), first, symbols,
                  [&](const Chain &longer) {
                    return isOversized ? suitsLoop(longer)
                                       : suits(longer, longer.getRows() / 2);
                  });
      int last = chain.getLast();
      if (isOversized ? loop(chain, seed) : pipeline(chain, seed)) {
        seed = last;
        first = last + 1;
      }
    }
  }

private:
  /// Tiles cannot hide a call's latency, which each of them pays again.
  bool isWorthHiding(nccl::Call call) const {
    CallShape whole = CallShape::of(call, symbols), empty = whole;
    empty.bytes = 0;
    return costs.overlaps() &&
           costs.getCallUs(whole) > 2 * costs.getCallUs(empty);
  }

  bool suits(const Chain &chain, int64_t step) const {
    int64_t rows = chain.getRows();
    return step > 0 && llvm::all_of(chain.stages, [&](const auto &entry) {
             const Stage &stage = entry.second;
             return !stage.reduces() ||
                    (!options.deterministic &&
                     stage.rows / rows * step >= leastReducedRows);
           });
  }

  /// A matmul joins if what it reads again costs less than the tile saves.
  bool suitsLoop(const Chain &chain) const {
    return suits(chain, chain.getRowsWithin(limit)) &&
           llvm::all_of(chain.stages, [&](const auto &entry) {
             const Stage &stage = entry.second;
             return !stage.reduces() ||
                    stage.getRepeatedBytes() * stage.blocks / 2 <= limit;
           });
  }

  bool loop(Chain &chain, int seed) {
    int64_t step = chain.getRowsWithin(limit);
    // A pipeline holds more tiles, which the memory may not allow.
    for (int64_t depth : {costs.overlaps() ? maxDepth : 1, int64_t(1)})
      if (hasKernel(chain) && fits(chain, step, depth)) {
        remarkMade(steps[seed].op, "tile", chain.stages.size(),
                   " calls and kernels run in one loop over ",
                   llvm::divideCeilSigned(chain.getRows(), step), " tiles");
        chain.tile(step, depth);
        return true;
      }
    remarkDeclined(steps[seed].op, "tile",
                   hasKernel(chain) ? "the loop would need more memory"
                                    : "no kernel beside it follows its rows");
    return false;
  }

  bool pipeline(Chain &chain, int seed) {
    // A call that the next op does not need is hidden already.
    int last = chain.getLast();
    if (chain.stages.at(last).getCall() && last + 1 < steps.size() &&
        !holdsUpNext(last)) {
      if (last == seed)
        return false;
      chain.stages.erase(last);
    }
    if (!hasKernel(chain))
      return false;

    int64_t rows = chain.getRows(), bestStep = 0;
    double wholeUs = predictUs(chain, 1), bestUs = HUGE_VAL;
    for (int step = chain.getFirst(); step < chain.getLast(); ++step)
      if (!chain.stages.contains(step))
        wholeUs -= costs.getComputeUs(steps[step].op);
    for (int64_t tiles = 2; tiles <= std::min(maxDepth, rows); tiles *= 2) {
      int64_t step = llvm::divideCeilSigned(rows, tiles);
      // Tiles then start on cache lines.
      step = step < 256 ? step : llvm::divideCeilSigned(step, 64) * 64;
      double us = predictUs(chain, tiles);
      if (us < bestUs && step <= chain.getRowsWithin(limit) &&
          suits(chain, step) && fits(chain, step, tiles))
        std::tie(bestUs, bestStep) = std::pair(us, step);
    }
    Operation *call = steps[seed].op;
    if (bestStep == 0) {
      remarkDeclined(call, "pipeline", "no tiles fit the memory");
      return false;
    }
    if (bestUs > wholeUs * (1 - leastSaving)) {
      remarkDeclined(call, "pipeline", "predicted ", bestUs,
                     " us in tiles, and ", wholeUs, " whole");
      return false;
    }
    remarkMade(call, "pipeline", chain.stages.size(), " calls and kernels in ",
               llvm::divideCeilSigned(rows, bestStep), " tiles, predicted ",
               bestUs, " us instead of ", wholeUs);
    chain.tile(bestStep, maxDepth);
    return true;
  }

  /// Looks past a fill, which belongs to the kernel after it.
  bool holdsUpNext(int call) const {
    int next = call + 1;
    if (steps[next].op->getNumOperands() == 1 && next + 1 < steps.size())
      ++next;
    return findConflict(steps[call].accesses, steps[next].accesses).has_value();
  }

  static bool hasKernel(const Chain &chain) {
    return llvm::any_of(chain.stages, [](const auto &entry) {
      return !entry.second.getCall();
    });
  }

  /// What is copied because NCCL takes no blocks with gaps between them.
  static int64_t getStagedBytes(const Chain &chain) {
    auto shrunk = chain.findPrivateTemporaries();
    int64_t bytes = 0;
    for (const Stage &stage : llvm::make_second_range(chain.stages))
      for (const Sweep &sweep : stage.sweeps)
        if (stage.getCall() && sweep.blocks > 1 &&
            !shrunk.contains(sweep.range.root) &&
            !nccl::hasExtensions(stage.op, nccl::Extensions::Cuts))
          bytes += sweep.blocks * sweep.blockBytes;
    return bytes;
  }

  /// The busier of the two streams takes all tiles, and the other one of them.
  double predictUs(const Chain &chain, int64_t tiles) const {
    double launchUs = costs.getKernelLaunchUs(), computeUs = 0, linkUs = 0;
    for (const Stage &stage : llvm::make_second_range(chain.stages)) {
      if (nccl::Call call = stage.getCall()) {
        CallShape shape = CallShape::of(call, symbols);
        shape.bytes /= tiles;
        linkUs += costs.getCallUs(shape);
        continue;
      }
      double readUs = costs.getCopyUs(stage.getRepeatedBytes() / 2) - launchUs;
      double workUs = costs.getComputeUs(stage.op) - launchUs;
      computeUs += launchUs + readUs + (workUs - readUs) / double(tiles);
    }
    if (int64_t staged = getStagedBytes(chain); staged > 0 && tiles > 1)
      computeUs += costs.getCopyUs(staged / tiles);
    return double(tiles) * std::max(computeUs, linkUs) +
           std::min(computeUs, linkUs);
  }

  /// All that any stage uses is live throughout the loop.
  bool fits(const Chain &chain, int64_t step, int64_t depth) const {
    int first = chain.getFirst();
    int64_t bytes = live.getPeak(first, first), tiled = getStagedBytes(chain);
    for (int index : llvm::seq(first + 1, chain.getLast() + 1))
      for (int used : steps[index].temporaries)
        if (steps.temporaries[used].users.front() == index)
          bytes += steps.temporaries[used].bytes;
    for (auto [root, size] : chain.findPrivateTemporaries()) {
      bytes -= steps.findTemporary(root)->bytes;
      tiled += size;
    }
    // A limit on the calls would make the same copies without the kernels.
    if (options.chunkBytes && depth == 1)
      tiled -= getStagedBytes(chain);
    int64_t rows = chain.getRows();
    int64_t liveRows = std::min(rows, step * std::min<int64_t>(depth, 2));
    return bytes + tiled / rows * liveRows <= budget;
  }

  Steps steps;
  LiveBytes live;
  const CostModel &costs;
  const FeedKernelsPassOptions &options;
  SymbolTableCollection &symbols;
  int64_t budget;
  /// On the larger buffer of a call.
  int64_t limit = INT64_MAX;
};

struct FeedKernelsPass final : impl::FeedKernelsPassBase<FeedKernelsPass> {
  using Base::Base;
  void runOnOperation() override {
    CostModel costs = CostModel::of(getOperation());
    SymbolTableCollection symbols;
    FeedKernelsPassOptions options = {
        Plan::of(getOperation()).poolBytes.value_or(poolBytes), chunkBytes,
        deterministic};
    forEachBlock(getOperation(), options.poolBytes,
                 [&](Block &block, int64_t budget) {
                   if (!block.getOps<nccl::Call>().empty())
                     BlockTiler(block, budget, costs, options, symbols).run();
                 });
  }
};

} // namespace
} // namespace mlir::shoal
