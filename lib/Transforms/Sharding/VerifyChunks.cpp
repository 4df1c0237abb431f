#include "shoal/Analysis/TensorLifetimes.h"
#include "shoal/Dialect/Shoal/Chunks.h"
#include "shoal/Transforms/Sharding/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_VERIFYCHUNKSPASS
#include "shoal/Transforms/Sharding/Passes.h.inc"
namespace {
using enum TensorState;

bool isLegal(TensorState from, TensorState to) {
  constexpr std::pair<TensorState, TensorState> moves[] = {
      {Free, Hold},
      {Free, Compute},
      {Hold, Free},
      {Hold, Compute},
      {Compute, Hold},
      {Compute, HoldAfterBackward},
      {HoldAfterBackward, Compute},
      {HoldAfterBackward, ReadyForReduce},
      {ReadyForReduce, Hold}};
  return from == to || llvm::is_contained(moves, std::pair(from, to));
}

struct Chunk {
  explicit Chunk(ChunkOp declaration)
      : tensors(declaration.getTensors().size(), Hold),
        gradients(tensors.size()) {}
  bool operator==(const Chunk &) const = default;

  /// What gathered it, while it is gathered.
  Operation *access = nullptr;
  SmallVector<TensorState> tensors;
  /// For each tensor that is ready, the write or the access that gave its
  /// value.
  SmallVector<Operation *> gradients;
};

/// Follows one function in program order.
class ChunkVerifier {
public:
  explicit ChunkVerifier(const SymbolTable &symbols) : symbols(symbols) {}

  LogicalResult follow(Region &region) {
    for (Operation &op : region.getOps()) {
      if (failed(checkViews(&op)) || failed(apply(&op)))
        return failure();
      for (Region &inner : op.getRegions())
        if (failed(followBalanced(inner)))
          return failure();
    }
    return success();
  }

private:
  /// A region may run any number of times, so it must change nothing.
  LogicalResult followBalanced(Region &region) {
    found.emplace_back();
    if (failed(follow(region)))
      return failure();
    for (auto &[declaration, before] : found.pop_back_val()) {
      const Chunk &after = chunks.find(declaration)->second;
      if (after == before)
        continue;
      InFlightDiagnostic error = region.getParentOp()->emitError();
      error << "expected a loop or branch to leave @" << declaration.getName()
            << " as it found it, but ";
      auto [was, is] = llvm::mismatch(before.tensors, after.tensors);
      if (was != before.tensors.end())
        return error << "tensor " << was - before.tensors.begin()
                     << " goes from " << stringifyTensorState(*was) << " to "
                     << stringifyTensorState(*is);
      if (after.access == before.access)
        return error << "it is written anew";
      return error << (after.access ? "it stays gathered" : "it is released");
    }
    return success();
  }

  LogicalResult checkViews(Operation *op) {
    for (Value operand : op->getOperands()) {
      if (reads.empty() || !isa<TensorType>(operand.getType()))
        continue;
      auto read = getOwner(operand).getDefiningOp<ChunkReadOp>();
      Operation *end = read ? ends.lookup(reads.lookup(read)) : nullptr;
      if (!end)
        continue;
      InFlightDiagnostic error = op->emitError();
      error << "expected " << read.getChunkAttr() << " to be gathered while "
            << "its tensor " << read.getPosition() << " is used, but it is "
            << "released; use a copy, or access and read it again";
      error.attachNote(end->getLoc()) << "released here";
      return error;
    }
    return success();
  }

  LogicalResult apply(Operation *op) {
    FlatSymbolRefAttr name = getUsedChunk(op);
    if (!name)
      return success();
    auto declaration = symbols.lookup<ChunkOp>(name.getAttr());
    Chunk &chunk = chunks.try_emplace(declaration, declaration).first->second;
    for (auto &states : found)
      states.try_emplace(declaration, chunk);
    return TypeSwitch<Operation *, LogicalResult>(op)
        .Case([&](ChunkAccessOp op) { return access(op, declaration, chunk); })
        .Case([&](ChunkReadOp op) {
          reads[op] = chunk.access;
          return move(op, chunk, op.getPosition(), Compute);
        })
        .Case([&](ChunkMoveOp op) {
          return move(op, chunk, op.getPosition(),
                      symbolizeTensorState(op.getState()).value_or(Hold));
        })
        .Case([&](ChunkWriteOp op) { return write(op, chunk); })
        .Case(
            [&](ChunkReleaseOp op) { return release(op, declaration, chunk); })
        .Case([&](ChunkReduceOp op) { return reduce(op, declaration, chunk); })
        .Default(success());
  }

  LogicalResult access(ChunkAccessOp op, ChunkOp declaration, Chunk &chunk) {
    if (chunk.access) {
      if (chunk.access->getOperand(0) == op.getShard())
        return success();
      InFlightDiagnostic error = op.emitOpError();
      error << "expected " << op.getChunkAttr() << " to be sharded, but it "
            << "is gathered from another shard";
      error.attachNote(chunk.access->getLoc()) << "gathered here";
      return error;
    }
    if (FlatSymbolRefAttr name = declaration.getBlocksAttr()) {
      auto &taken = holders[name];
      if (std::ssize(taken) ==
          symbols.lookup<BlocksOp>(name.getAttr()).getCount()) {
        InFlightDiagnostic error = op.emitOpError();
        error << "expected a free block of " << name << " for "
              << op.getChunkAttr() << ", but all " << taken.size()
              << " are taken; release or reduce a chunk first";
        for (Operation *holder : ArrayRef(taken).take_front(4))
          error.attachNote(holder->getLoc())
              << getUsedChunk(holder) << " takes one here";
        return error;
      }
      taken.push_back(op);
    }
    chunk.access = op;
    return success();
  }

  static LogicalResult requireGathered(Operation *op, const Chunk &chunk) {
    if (chunk.access)
      return success();
    return op->emitOpError() << "expected " << getUsedChunk(op) << " to be "
                             << "gathered, but it is sharded; access it first";
  }

  static LogicalResult reject(Operation *op, int64_t position, TensorState from,
                              TensorState to) {
    return op->emitOpError()
           << "expected a legal move of tensor " << position << " of "
           << getUsedChunk(op) << ", but got " << stringifyTensorState(from)
           << " to " << stringifyTensorState(to);
  }

  static LogicalResult move(Operation *op, Chunk &chunk, int64_t position,
                            TensorState to) {
    TensorState from = std::exchange(chunk.tensors[position], to);
    if (!isLegal(from, to))
      return reject(op, position, from, to);
    if (from == to)
      return success();
    chunk.gradients[position] = to == ReadyForReduce ? chunk.access : nullptr;
    return to == Compute || to == ReadyForReduce ? requireGathered(op, chunk)
                                                 : success();
  }

  static LogicalResult write(ChunkWriteOp op, Chunk &chunk) {
    TensorState from =
        std::exchange(chunk.tensors[op.getPosition()], ReadyForReduce);
    if (from == Hold || from == ReadyForReduce)
      return reject(op, op.getPosition(), from, ReadyForReduce);
    chunk.gradients[op.getPosition()] = op;
    return success();
  }

  LogicalResult release(ChunkReleaseOp op, ChunkOp declaration, Chunk &chunk) {
    if (!declaration.getBlocksAttr())
      return op.emitOpError()
             << "expected a chunk in shared blocks, but " << op.getChunkAttr()
             << " owns a private one, which only a reduce ends";
    if (failed(requireGathered(op, chunk)))
      return failure();
    if (const auto *busy = llvm::find(chunk.tensors, Compute);
        busy != chunk.tensors.end())
      return op.emitOpError()
             << "expected no tensor of " << op.getChunkAttr()
             << " in compute, but got tensor " << busy - chunk.tensors.begin()
             << "; move it to hold first";
    scatter(op, declaration, chunk);
    return success();
  }

  LogicalResult reduce(ChunkReduceOp op, ChunkOp declaration, Chunk &chunk) {
    for (auto [position, state] : llvm::enumerate(chunk.tensors))
      if (state != ReadyForReduce)
        return op.emitOpError()
               << "expected every tensor of " << op.getChunkAttr()
               << " to be ready_for_reduce, but tensor " << position
               << " is in " << stringifyTensorState(state);
    scatter(op, declaration, chunk);
    chunk = Chunk(declaration);
    return success();
  }

  void scatter(Operation *op, ChunkOp declaration, Chunk &chunk) {
    if (!chunk.access)
      return;
    ends[chunk.access] = op;
    llvm::erase(holders[declaration.getBlocksAttr()], chunk.access);
    chunk.access = nullptr;
  }

  const SymbolTable &symbols;
  DenseMap<ChunkOp, Chunk> chunks;
  /// For each open region, how it found the chunks that it has touched.
  SmallVector<llvm::MapVector<ChunkOp, Chunk>> found;
  /// By the name of the blocks, the accesses that hold one.
  DenseMap<Attribute, SmallVector<Operation *>> holders;
  /// The access behind each read, and the op that ended each access.
  DenseMap<Operation *, Operation *> reads, ends;
};

struct VerifyChunksPass final : impl::VerifyChunksPassBase<VerifyChunksPass> {
  void runOnOperation() override {
    markAllAnalysesPreserved();
    if (getOperation().getOps<ChunkOp>().empty())
      return;
    SymbolTable symbols(getOperation());
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (failed(ChunkVerifier(symbols).follow(function.getBody())))
        signalPassFailure();
  }
};

} // namespace
} // namespace mlir::shoal
