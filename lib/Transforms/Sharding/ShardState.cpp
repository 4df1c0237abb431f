#include "Gradients.h"
#include "Selection.h"
#include "Shards.h"

#include "shoal/Analysis/MemoryHolders.h"
#include "shoal/Transforms/Compute/Passes.h"
#include "shoal/Transforms/Sharding/Passes.h"

#include "mlir/Pass/PassManager.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_SHARDSTATEPASS
#include "shoal/Transforms/Sharding/Passes.h.inc"
namespace {

/// Trials of the number of blocks lower about this many ops in all.
constexpr int64_t trialOps = 200'000;
constexpr int64_t mostTrials = 8;

func::FuncOp findEntry(ModuleOp module) {
  for (auto function : module.getOps<func::FuncOp>())
    if (!function.isExternal())
      return function;
  return nullptr;
}

/// Whether it has what the stage might shard, and nothing is packed already.
bool hasCandidates(func::FuncOp function, int64_t stage) {
  auto any = [&](auto predicate) {
    return llvm::any_of(function.getArguments(), [&](BlockArgument argument) {
      return predicate(argument, NamedAttrList(function.getArgAttrDict(
                                     argument.getArgNumber())));
    });
  };
  return !any([](Value argument, const NamedAttrList &attrs) {
    return attrs.get(holdsAttrName) || !isa<TensorType>(argument.getType());
  }) && any([&](Value argument, const NamedAttrList &attrs) {
    return (stage == 3 || attrs.get(nextAttrName)) &&
           countElements(argument) > 1;
  });
}

std::vector<Chunk> planChunks(func::FuncOp function,
                              std::vector<Update> &updates, Equality &equality,
                              const ShardStatePassOptions &options,
                              bool explain) {
  bool isAsked = options.stage > 0;
  if (isAsked)
    keepShardable(function, updates, options.stage, equality, explain);
  else
    keepHarmless(function, updates);
  if (updates.empty())
    return {};
  compareUpdates(function, updates, equality);
  CostModel costs = CostModel::of(function);
  std::vector<Chunk> chunks =
      packChunks(function, updates, options.stage, options.chunkBytes, costs);
  if (!isAsked)
    keepFaster(function, chunks, costs);
  return chunks;
}

/// The loops and branches that all who share a chunk go through alike.
DenseSet<Operation *> findTakenAlike(func::FuncOp function,
                                     ArrayRef<Chunk> chunks,
                                     Equality &equality) {
  Partitions &partitions = equality.getPartitions();
  Partition sharing = partitions.none();
  for (const Chunk &chunk : chunks)
    sharing = partitions.join(sharing, partitions.get(chunk.getModel().group));
  DenseSet<Operation *> alike;
  function.walk([&](Operation *op) {
    if (isa<scf::ForOp, scf::WhileOp, scf::IfOp, scf::IndexSwitchOp>(op) &&
        partitions.refines(sharing, equality.ofControl(op)))
      alike.insert(op);
  });
  return alike;
}

void viewWholeWeights(func::FuncOp function, ArrayRef<WeightChunk> chunks) {
  TensorBuilder builder(&function.front().front());
  for (const WeightChunk &chunk : chunks) {
    int64_t offset = 0;
    for (Value weight : chunk.weights) {
      builder.setLoc(weight.getLoc());
      weight.replaceAllUsesWith(
          buildView(builder, chunk.shard, offset,
                    cast<RankedTensorType>(weight.getType())));
      offset += countElements(weight);
    }
  }
}

std::optional<Blocks> shardState(func::FuncOp function,
                                 const ShardStatePassOptions &options,
                                 bool explain) {
  Equality equality(function);
  std::vector<Update> updates =
      findUpdates(function, equality, options.deterministic);
  std::vector<Chunk> chunks =
      planChunks(function, updates, equality, options, explain);

  int64_t replicas = equality.getPartitions().getReplicas();
  for (const Update &update : updates)
    if (int64_t k = update.group.getLargestSize(replicas);
        options.members && k % options.members) {
      emitError(update.parts.front().value.getLoc())
          << "expected a shard size that divides the " << k
          << " members that share this state, but got " << options.members;
      return std::nullopt;
    }
  if (chunks.empty())
    return Blocks();

  DenseSet<Operation *> alike = findTakenAlike(function, chunks, equality);
  Repacker repacker(function);
  Reorder reorder(function);
  Sharder sharder(function, equality, repacker, reorder, options.stage,
                  options.deterministic);
  for (const Chunk &chunk : chunks)
    sharder.shard(chunk, {chunk.getModel().group, options.members, replicas});
  sharder.finishSums();
  repacker.replaceResults();
  reorder.finish();

  Blocks blocks;
  if (options.stage == 3)
    blocks = placeAccesses(function, sharder.getWeights(), options.blocks,
                           [&](Operation *op) { return alike.contains(op); });
  else
    viewWholeWeights(function, sharder.getWeights());
  repacker.eraseArguments();
  return blocks;
}

/// Only the planned pool tells what fits, so this lowers copies of the module.
class Fitter {
public:
  Fitter(ModuleOp module, const MemoryBudget &budget)
      : module(module), budget(budget) {}

  /// Sets the most blocks that fit, with smaller chunks if that is needed. What
  /// is wrong with the program itself is left for its own lowering to report.
  LogicalResult fit(ShardStatePassOptions &options) {
    std::optional<Trial> fitting = run(options), least;
    for (bool maySplit = !options.chunkBytes;
         fitting && fitting->peak > budget.bytes; fitting = run(options)) {
      int64_t smaller = fitting->blocks.bytes / 4;
      if (!least || fitting->peak <= least->peak)
        least = std::move(fitting);
      // Once no chunk holds two tensors, the blocks stop shrinking.
      if (!maySplit)
        return reportTooSmall(*least);
      maySplit = !options.chunkBytes || smaller < options.chunkBytes / 2;
      options.chunkBytes = maySplit ? std::max<int64_t>(smaller, 1) : 1;
    }
    if (!fitting)
      return success();

    int64_t ops = 0;
    module.walk([&](Operation *) { ++ops; });
    int64_t tooMany = fitting->blocks.most + 1;
    for (int64_t trials = std::clamp<int64_t>(trialOps / ops, 1, mostTrials);
         trials && fitting->blocks.count + 1 < tooMany; --trials) {
      int64_t room = (budget.bytes - fitting->peak) / fitting->blocks.bytes;
      options.blocks = std::min(tooMany - 1, fitting->blocks.count +
                                                 std::max<int64_t>(room, 1));
      std::optional<Trial> trial = run(options);
      if (trial && trial->peak <= budget.bytes)
        fitting = std::move(trial);
      else
        tooMany = options.blocks;
    }
    options.blocks = fitting->blocks.count;
    return success();
  }

private:
  struct Trial {
    Blocks blocks;
    int64_t peak;
    OwningOpRef<ModuleOp> lowered;
  };

  std::optional<Trial> run(const ShardStatePassOptions &options) {
    ScopedDiagnosticHandler silence(module.getContext(), [](Diagnostic &) {});
    OwningOpRef<ModuleOp> copy = module.clone();
    std::optional<Blocks> blocks =
        shardState(findEntry(*copy), options, /*explain=*/false);
    std::optional<int64_t> peak = blocks ? budget.measure(*copy) : std::nullopt;
    if (!blocks || !peak)
      return std::nullopt;
    return Trial{*blocks, *peak, std::move(copy)};
  }

  LogicalResult reportTooSmall(const Trial &least) {
    if (!least.blocks.count)
      return success();
    InFlightDiagnostic error = emitError(findEntry(module).getLoc());
    error << "expected a memory limit of at least " << least.peak
          << " bytes, with room for the largest chunk of " << least.blocks.bytes
          << " bytes in each of " << least.blocks.count
          << (least.blocks.count == 1 ? " block" : " blocks") << ", but got "
          << budget.bytes;
    explainMemory(error, findEntry(*least.lowered));
    return error;
  }

  ModuleOp module;
  const MemoryBudget &budget;
};

struct ShardStatePass final : impl::ShardStatePassBase<ShardStatePass> {
  using Base::Base;

  void runOnOperation() override {
    ShardStatePassOptions options{stage, members, chunkBytes, blocks,
                                  deterministic};
    if (stage < -1 || stage > 3 || members < 0 || members == 1 ||
        chunkBytes < 0) {
      emitError(getOperation().getLoc())
          << "expected a stage from 0 to 3, at least 2 members and no negative "
             "size, but got stage "
          << options.stage << ", members " << options.members
          << " and chunk-bytes " << options.chunkBytes;
      return signalPassFailure();
    }
    if (failed(requireReplicas(getOperation())))
      return signalPassFailure();
    if (int64_t replicas = getReplicas(getOperation()).value_or(1);
        members > replicas) {
      emitError(getOperation().getLoc())
          << "expected a shard size that divides the members of a group, but "
             "got "
          << options.members << " for " << replicas << " replicas";
      return signalPassFailure();
    }
    func::FuncOp function = findEntry(getOperation());
    if (stage == 0 || getReplicas(getOperation()) == 1 || !function ||
        !hasCandidates(function, stage) ||
        (stage < 0 && !hasAllReduce(function)))
      return markAllAnalysesPreserved();

    OpPassManager toKernels(func::FuncOp::getOperationName());
    toKernels.addPass(createGeneralizePass());
    // The shares of a sum of 16-bit floats must not be rounded one by one.
    toKernels.addPass(createWidenAccumulatorsPass({deterministic}));
    toKernels.addPass(createDeduplicatePass());
    if (failed(runPipeline(toKernels, function)))
      return signalPassFailure();
    transposeBeforeReducing(function);
    if (stage >= 2 && !deterministic)
      reduceBeforeAccumulating(function);

    if ((stage == 3 && budget.bytes &&
         failed(Fitter(getOperation(), budget).fit(options))) ||
        !shardState(function, options, /*explain=*/true))
      signalPassFailure();
  }

  static bool hasAllReduce(func::FuncOp function) {
    return function.walk([](AllReduceOp) { return WalkResult::interrupt(); })
        .wasInterrupted();
  }

  MemoryBudget budget;
};

} // namespace

std::unique_ptr<Pass> createShardStatePass(const ShardStatePassOptions &options,
                                           MemoryBudget budget) {
  auto pass = std::make_unique<ShardStatePass>(options);
  pass->budget = std::move(budget);
  return pass;
}

} // namespace mlir::shoal
