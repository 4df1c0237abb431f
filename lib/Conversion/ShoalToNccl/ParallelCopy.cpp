#include "ParallelCopy.h"
#include "shoal/Analysis/BufferRange.h"

namespace mlir::shoal {

void copyInParallel(BufferBuilder &builder, SmallVector<Move> moves) {
  auto getSource = [](Move move) { return BufferRange::of(move.from).root; };
  llvm::erase_if(moves, [&](Move move) {
    return getSource(move) == move.to && isContiguous(getMemRefType(move.from));
  });
  DenseMap<Value, int> readers;
  for (Move move : moves)
    ++readers[getSource(move)];

  while (!moves.empty()) {
    SmallVector<Move> blocked;
    for (Move move : moves) {
      if (readers[move.to] > 0) {
        blocked.push_back(move);
        continue;
      }
      builder.copy(move.from,
                   builder.viewAs(move.to, getMemRefType(move.from)));
      --readers[getSource(move)];
    }
    if (blocked.size() == moves.size()) {
      // Only cycles are left. Saving one source opens one.
      Move &move = blocked.front();
      Value saved = builder.allocate(getMemRefType(move.from));
      builder.copy(move.from, saved);
      --readers[getSource(move)];
      move.from = saved;
    }
    moves = std::move(blocked);
  }
}

} // namespace mlir::shoal
