#include "Chain.h"
#include "shoal/Dialect/Shoal/Pinned.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <numeric>

namespace mlir::shoal {

/// These bound the search, so that its time is linear in the program.
constexpr size_t maxStages = 10;
constexpr int maxStepsBetween = 6;

static bool conflict(const Sweep &a, const Sweep &b) {
  return (a.writes || b.writes) && a.range.mayOverlap(b.range);
}

Chain::Chain(const Steps &steps, int seed, Stage call, int first,
             SymbolTableCollection &symbols, Accept accept)
    : steps(steps) {
  stages.emplace(seed, std::move(call));
  auto addBefore = [&](int step) {
    do
      --step;
    while (step >= first && !stages.contains(step) &&
           add(step, symbols, accept));
  };
  for (int step = seed + 1;
       step < steps.size() && step <= getLast() + maxStepsBetween; ++step) {
    if (add(step, symbols, accept))
      addBefore(step);
    else if (!canGoFirst(step))
      break;
  }
  addBefore(seed);
}

/// Whether `step` is independent of the stages so far.
bool Chain::canGoFirst(int step) const {
  return !isPinned(steps[step].op) &&
         llvm::none_of(llvm::make_first_range(stages), [&](int stage) {
           return findConflict(steps[stage].accesses, steps[step].accesses)
               .has_value();
         });
}

bool Chain::add(int step, SymbolTableCollection &symbols, Accept accept) {
  // What stands between `step` and a later stage would go before both.
  auto later = stages.upper_bound(step);
  if (stages.size() == maxStages ||
      (later != stages.end() &&
       !llvm::all_of(llvm::seq(step + 1, getLast()), [&](int other) {
         return stages.contains(other) ||
                !findConflict(steps[step].accesses, steps[other].accesses);
       })))
    return false;

  SmallVector<Sweep> known;
  for (const Stage &stage : llvm::make_second_range(stages))
    known.append(stage.sweeps);
  std::optional<Stage> stage = Stage::ofCall(steps[step].op, symbols);
  for (const Sweep &link : known)
    if (!stage)
      stage = Stage::ofKernel(steps[step].op, link);
  if (!stage)
    return false;

  bool isLinked = false;
  for (const Sweep &own : stage->sweeps)
    for (const Sweep &other : known) {
      if (conflict(own, other) && !own.isInStepWith(other))
        return false;
      isLinked |= conflict(own, other);
    }
  if (!isLinked)
    return false;
  stages.emplace(step, std::move(*stage));
  if (accept(*this))
    return true;
  stages.erase(step);
  return false;
}

int64_t Chain::getRows() const {
  int64_t rows = 0;
  for (const Stage &stage : llvm::make_second_range(stages))
    rows = std::gcd(rows, stage.rows);
  return rows;
}

int64_t Chain::getRowsWithin(int64_t limit) const {
  int64_t rows = getRows(), step = rows;
  for (const Stage &stage : llvm::make_second_range(stages))
    if (nccl::Call call = stage.getCall())
      step = std::min(step, getChunkCount(call, stage.blocks, limit) /
                                (stage.rows / rows));
  return step;
}

llvm::SmallMapVector<Value, int64_t, 4> Chain::findPrivateTemporaries() const {
  llvm::SmallMapVector<Value, int64_t, 4> found;
  DenseSet<Value> needed;
  for (const Stage &stage : llvm::make_second_range(stages))
    for (const Sweep &sweep : stage.sweeps) {
      Value root = sweep.range.root;
      const Temporary *temporary = steps.findTemporary(root);
      if (temporary && sweep.isWhole() &&
          sweep.range.isSame(BufferRange::of(root)) &&
          llvm::all_of(temporary->users,
                       [&](int user) { return stages.contains(user); }))
        found.insert({root, sweep.range.end});
      else
        needed.insert(root);
    }
  found.remove_if([&](const auto &entry) { return needed.count(entry.first); });
  return found;
}

void Chain::tile(int64_t step, int64_t depth) {
  int64_t rows = getRows();
  auto shrunk = findPrivateTemporaries();
  Operation *last = steps[getLast()].op;
  BufferBuilder builder(last->getLoc(), last);

  auto buildTile = [&](ChunkRange chunk) {
    DenseMap<Value, Value> tiles;
    for (auto [root, bytes] : shrunk) {
      Type element = getMemRefType(root).getElementType();
      // A view may take it for smaller elements, and cut between its own.
      int64_t count = llvm::divideCeilSigned(bytes / rows * chunk.count,
                                             getElementBytes(element));
      builder.setLoc(root.getLoc());
      tiles[root] = builder.allocate(MemRefType::get({count}, element));
    }
    for (const Stage &stage : llvm::make_second_range(stages)) {
      int64_t factor = stage.rows / rows;
      stage.build(builder,
                  {builder.scale(chunk.first, factor), chunk.count * factor},
                  [&](Value root) { return tiles.lookup(root); });
    }
  };

  forEachChunk(
      builder, rows, std::min(rows, step * depth), [&](ChunkRange iteration) {
        // Each call that has gone before an op in its tile delays it by one
        // tile.
        std::multimap<std::pair<int64_t, int64_t>, Operation *> timed;
        Operation *end = &*builder.getInsertionPoint();
        for (int64_t tile = 0; tile * step < iteration.count; ++tile) {
          Operation *offset = builder.index(tile * step).getDefiningOp();
          buildTile({builder.createOrFold<arith::AddIOp>(iteration.first,
                                                         offset->getResult(0)),
                     std::min(step, iteration.count - tile * step)});
          int64_t delay = 0;
          for (Operation *op = offset; op != end; op = op->getNextNode()) {
            timed.insert({{tile + delay, delay}, op});
            delay += isa<nccl::Call>(op);
          }
        }
        for (Operation *op : llvm::make_second_range(timed))
          op->moveBefore(end);
      });
  for (Stage &stage : llvm::make_second_range(stages))
    stage.op->erase();
}

} // namespace mlir::shoal
