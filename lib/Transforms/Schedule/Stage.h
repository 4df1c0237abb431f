/// \file
/// A call or kernel, seen as work on rows that can be done a few at a time.

#ifndef SHOAL_TRANSFORMS_SCHEDULE_STAGE_H
#define SHOAL_TRANSFORMS_SCHEDULE_STAGE_H

#include "Transforms/Utils/ChunkLoops.h"
#include "shoal/Analysis/BufferRange.h"
#include "shoal/Analysis/LoopNest.h"

namespace mlir::shoal {

/// How a stage goes through one buffer. That is `blocks` blocks, one after
/// another, and some fraction of the rows takes that fraction of each block.
struct Sweep {
  /// Whether the same rows of the two are all that they can share.
  bool isInStepWith(const Sweep &other) const;
  /// Whether its blocks make up all of a range that is known exactly.
  bool isWhole() const {
    return range.exact && range.end - range.begin == blocks * blockBytes;
  }

  /// Null for what a kernel's body loads by itself.
  Value buffer;
  BufferRange range;
  bool writes = false;
  int64_t blocks = 1;
  /// 0 if any row may touch any part of the buffer.
  int64_t blockBytes = 0;
};

/// The tile that stands for a temporary, or null if that stays whole.
using FindTile = function_ref<Value(Value root)>;

class Stage {
public:
  static std::optional<Stage> ofCall(Operation *op,
                                     SymbolTableCollection &symbols);
  /// Takes for the kernel's rows those in which it goes through `link`.
  static std::optional<Stage> ofKernel(Operation *op, const Sweep &link);

  nccl::Call getCall() const { return dyn_cast<nccl::Call>(op); }
  bool reduces() const;
  /// What every tile reads again, because all rows need it.
  int64_t getRepeatedBytes() const;

  /// Builds the work on some of the stage's own rows.
  void build(BufferBuilder &builder, ChunkRange part, FindTile findTile) const;

  Operation *op = nullptr;
  /// Of each block. For a call they are its elements.
  int64_t rows = 0;
  int64_t blocks = 1;
  /// One for each buffer of the op, in order, and then those of its body.
  SmallVector<Sweep> sweeps;

private:
  void buildKernel(BufferBuilder &builder, ChunkRange part,
                   FindTile findTile) const;

  /// The outermost loop runs over the rows of all blocks.
  LoopNest nest;
};

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_SCHEDULE_STAGE_H
