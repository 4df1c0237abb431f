#include "Flat.h"
#include "shoal/Dialect/Shoal/Chunks.h"
#include "shoal/Dialect/Shoal/Pinned.h"
#include "shoal/Transforms/Sharding/Passes.h"

#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_LOWERCHUNKSPASS
#include "shoal/Transforms/Sharding/Passes.h.inc"
namespace {

/// One chunk, as the ops so far have left it.
class Chunk {
public:
  explicit Chunk(ChunkOp declaration)
      : declaration(declaration), types(declaration.getTensorTypes()),
        offsets(getOffsets(types)), gradients(types.size()) {}

  /// Returns what takes the place of the op's result, if it has one. `pins`
  /// is the highest pin so far.
  Value lower(Operation *op, int64_t &pins) {
    TensorBuilder builder(op);
    GroupAttr group = declaration.getGroup();
    return TypeSwitch<Operation *, Value>(op)
        .Case([&](ChunkPackOp pack) {
          return SliceOp::create(
              builder, pack.getType(),
              buildFlat(builder, pack.getTensors(), declaration.getType()),
              nullptr, group);
        })
        .Case([&](ChunkAccessOp access) {
          if (!gathered)
            gather(builder, access.getShard(), ++pins);
          return nullptr;
        })
        .Case(
            [&](ChunkReadOp read) { return view(builder, read.getPosition()); })
        .Case([&](ChunkMoveOp move) {
          Value &gradient = gradients[move.getPosition()];
          if (symbolizeTensorState(move.getState()) !=
              TensorState::ReadyForReduce)
            gradient = nullptr;
          else if (!gradient)
            gradient = view(builder, move.getPosition());
          return nullptr;
        })
        .Case([&](ChunkWriteOp write) {
          gradients[write.getPosition()] = write.getTensor();
          return nullptr;
        })
        .Case([&](ChunkReleaseOp) { return gathered = nullptr; })
        .Case([&](ChunkReduceOp reduce) {
          Value flat = buildFlat(builder, gradients, declaration.getType());
          gathered = nullptr;
          llvm::fill(gradients, Value());
          return ReduceScatterOp::create(builder, reduce.getType(),
                                         reduce.getKind(), flat, nullptr,
                                         group);
        });
  }

private:
  void gather(TensorBuilder &builder, Value shard, int64_t pin) {
    gathered = AllGatherOp::create(builder, declaration.getType(), shard,
                                   nullptr, declaration.getGroup());
    gathered.getDefiningOp()->setAttr(pinnedAttrName,
                                      builder.getI64IntegerAttr(pin));
  }

  Value view(TensorBuilder &builder, int64_t position) {
    return buildView(builder, gathered, offsets[position], types[position]);
  }

  ChunkOp declaration;
  SmallVector<RankedTensorType> types;
  SmallVector<int64_t> offsets;
  Value gathered;
  SmallVector<Value> gradients;
};

struct LowerChunksPass final : impl::LowerChunksPassBase<LowerChunksPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (module.getOps<ChunkOp>().empty() && module.getOps<BlocksOp>().empty())
      return markAllAnalysesPreserved();
    OpPassManager check(ModuleOp::getOperationName());
    check.addPass(createVerifyChunksPass());
    if (failed(requireReplicas(module)) || failed(runPipeline(check, module)))
      return signalPassFailure();
    SymbolTable symbols(module);
    int64_t pins = 0;
    module.walk([&](AllGatherOp op) {
      if (auto pin = op->getAttrOfType<IntegerAttr>(pinnedAttrName))
        pins = std::max(pins, pin.getInt() % maxElements);
    });
    for (auto function : module.getOps<func::FuncOp>()) {
      DenseMap<Operation *, Chunk> chunks;
      function.walk([&](Operation *op) {
        FlatSymbolRefAttr name = getUsedChunk(op);
        if (!name)
          return;
        auto declaration = symbols.lookup<ChunkOp>(name.getAttr());
        Chunk &chunk =
            chunks.try_emplace(declaration, declaration).first->second;
        if (Value result = chunk.lower(op, pins))
          op->getResult(0).replaceAllUsesWith(result);
        op->erase();
      });
    }
    for (Operation &op : llvm::make_early_inc_range(module))
      if (isa<ChunkOp, BlocksOp>(op))
        op.erase();
  }
};

} // namespace
} // namespace mlir::shoal
