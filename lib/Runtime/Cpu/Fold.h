/// \file
/// The one pass over memory in which a collective reduces or copies.

#ifndef SHOAL_RUNTIME_CPU_FOLD_H
#define SHOAL_RUNTIME_CPU_FOLD_H

#include "Runtime/Device/Call.h"
#include "Support/Waiting.h"

namespace shoal::runtime {

/// A member's call, where the rest of its group can read it.
struct alignas(cacheSpacing) Post : Call {};

/// Folds the sources' send buffers, from left to right, into every target's
/// receive buffer. An element is read from all sources before it is written,
/// so a target may be a source.
struct Fold {
  const Post *sources;
  int64_t sourceCount;
  const Post *targets;
  int64_t targetCount;
  /// Whether to write past the caches, where alignment allows.
  bool streaming;
};

/// Folds the `bytes` that lie `from` bytes into each source, and writes them
/// `to` bytes into each target.
using FoldKernel = void (*)(const Fold &fold, int64_t from, int64_t to,
                            int64_t bytes);

/// Returns the fastest kernel that this processor can run. The kind must suit
/// the type.
FoldKernel findFoldKernel(int64_t scalar, int64_t kind);

// The same for one instruction set each. All give the same bits.
FoldKernel findBaselineFoldKernel(int64_t scalar, int64_t kind);
FoldKernel findAvx2FoldKernel(int64_t scalar, int64_t kind);
FoldKernel findAvx512FoldKernel(int64_t scalar, int64_t kind);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_CPU_FOLD_H
