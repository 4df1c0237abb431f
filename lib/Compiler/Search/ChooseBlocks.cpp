/// \file
/// How many gathered chunks of weights a replica keeps. Only the planned pool
/// tells what fits, so each trial lowers the module to the end.

#include "Trials.h"
#include "shoal/Analysis/MemoryHolders.h"
#include "shoal/Dialect/Shoal/Chunks.h"

namespace mlir::shoal {
namespace {

/// The trials lower about this many ops in all.
constexpr int64_t trialOps = 200'000;
constexpr int64_t mostTrials = 8;

struct Outcome {
  /// The number of shared blocks, and the most that would save a gather.
  int64_t blocks = 0, mostBlocks = 0;
  int64_t blockBytes = 0, peakBytes = 0;
  OwningOpRef<ModuleOp> lowered;
};

/// Returns nothing if no state is sharded, or if the program has an error,
/// which is left for its own lowering to report.
std::optional<Outcome> measure(const Trials &outer, const Plan &plan) {
  Trials trials = outer.withoutDumps();
  // Blocks have the first claim on memory, so a trial leaves overlap none.
  trials.memoryLimit = 1;
  ModuleOp module = trials.module;
  ScopedDiagnosticHandler silence(module.getContext(), [](Diagnostic &) {});
  OwningOpRef<ModuleOp> original = trials.exchange(module.clone());
  plan.attachTo(module);

  Outcome outcome;
  bool works =
      succeeded(trials.run(CompileStage::Distribute, StagePart::Tail)) &&
      !module.getOps<ChunkOp>().empty();
  for (auto blocks : module.getOps<BlocksOp>()) {
    outcome.blocks = blocks.getCount();
    outcome.blockBytes = getBytes(blocks.getType());
  }
  for (auto chunk : module.getOps<ChunkOp>())
    outcome.mostBlocks += chunk.getBlocks().has_value();
  works = works && succeeded(trials.finish());
  outcome.lowered = trials.exchange(std::move(original));
  if (!works)
    return std::nullopt;
  outcome.peakBytes = getResidentBytes(getOnlyFunction(*outcome.lowered));
  return outcome;
}

LogicalResult reportTooSmall(const Outcome &least, int64_t limit) {
  if (!least.blocks)
    return success();
  func::FuncOp entry = getOnlyFunction(*least.lowered);
  InFlightDiagnostic error = emitError(entry.getLoc());
  error << "expected a memory limit of at least " << least.peakBytes
        << " bytes, with room for the largest chunk of " << least.blockBytes
        << " bytes in each of " << least.blocks
        << (least.blocks == 1 ? " block" : " blocks") << ", but got " << limit;
  explainMemory(error, entry);
  return error;
}

LogicalResult fit(const Trials &trials, Plan &plan) {
  int64_t limit = trials.memoryLimit;
  std::optional<Outcome> fitting = measure(trials, plan), least;
  for (bool maySplit = !plan.shardChunkBytes && !trials.options.shardChunkBytes;
       fitting && fitting->peakBytes > limit; fitting = measure(trials, plan)) {
    int64_t smaller = fitting->blockBytes / 4;
    if (!least || fitting->peakBytes <= least->peakBytes)
      least = std::move(fitting);
    // Once no chunk holds two tensors, the blocks stop shrinking.
    if (!maySplit)
      return reportTooSmall(*least, limit);
    maySplit = !plan.shardChunkBytes || smaller < *plan.shardChunkBytes / 2;
    plan.shardChunkBytes = maySplit ? std::max<int64_t>(smaller, 1) : 1;
  }
  if (!fitting)
    return success();

  int64_t ops = 0;
  trials.module.walk([&](Operation *) { ++ops; });
  int64_t tooMany = fitting->mostBlocks + 1;
  for (int64_t left = std::clamp<int64_t>(trialOps / ops, 1, mostTrials);
       left && fitting->blocks + 1 < tooMany; --left) {
    int64_t room = (limit - fitting->peakBytes) / fitting->blockBytes;
    int64_t blocks =
        std::min(tooMany - 1, fitting->blocks + std::max<int64_t>(room, 1));
    plan.blocks = blocks;
    std::optional<Outcome> outcome = measure(trials, plan);
    if (outcome && outcome->peakBytes <= limit)
      fitting = std::move(outcome);
    else
      tooMany = blocks;
  }
  plan.blocks = fitting->blocks;
  return success();
}

} // namespace

LogicalResult chooseBlocks(const Trials &trials) {
  Plan plan = Plan::of(trials.module);
  if (plan.shardState.value_or(trials.options.shardState) == 3 &&
      !plan.blocks) {
    if (failed(fit(trials, plan)))
      return failure();
    plan.attachTo(trials.module);
  }
  return trials.run(CompileStage::Distribute, StagePart::Tail);
}

} // namespace mlir::shoal
