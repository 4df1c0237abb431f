/// \file
/// Neighbouring stages whose rows are independent, and the loop over their
/// tiles.

#ifndef SHOAL_TRANSFORMS_SCHEDULE_CHAIN_H
#define SHOAL_TRANSFORMS_SCHEDULE_CHAIN_H

#include "Stage.h"
#include "Steps.h"

#include "llvm/ADT/MapVector.h"

#include <map>

namespace mlir::shoal {

class Chain {
public:
  /// Whether a chain is acceptable with its newest stage.
  using Accept = function_ref<bool(const Chain &)>;

  /// Grows a chain around the call at `seed`, with no step before `first`.
  Chain(const Steps &steps, int seed, Stage call, int first,
        SymbolTableCollection &symbols, Accept accept);

  int getFirst() const { return stages.begin()->first; }
  int getLast() const { return stages.rbegin()->first; }
  /// The most rows that all stages can be cut into.
  int64_t getRows() const;
  /// The most of those rows that keep each call's larger buffer within `limit`.
  int64_t getRowsWithin(int64_t limit) const;
  /// The temporaries of which one tile is enough, each with its size.
  llvm::SmallMapVector<Value, int64_t, 4> findPrivateTemporaries() const;

  /// Replaces the stages by a loop over tiles of `step` rows. An iteration
  /// takes `depth` tiles, and starts a call of one before it finishes the one
  /// before. The steps between the stages end up before the loop.
  void tile(int64_t step, int64_t depth);

  /// By step.
  std::map<int, Stage> stages;

private:
  bool add(int step, SymbolTableCollection &symbols, Accept accept);
  bool canGoFirst(int step) const;

  const Steps &steps;
};

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_SCHEDULE_CHAIN_H
