/// \file
/// Which thread of a GPU runs which iterations of a kernel.

#ifndef SHOAL_TARGET_GPU_LAUNCHCONFIG_H
#define SHOAL_TARGET_GPU_LAUNCHCONFIG_H

#include "Target/Kernel/Kernel.h"

namespace mlir::shoal {

constexpr int64_t warpSize = 32;
constexpr int64_t maxBlockThreads = 256;

/// How two partial totals of an output become one.
struct Combiner {
  /// Finds none unless the body does nothing with the output's total but apply
  /// one kind of op, which is associative or has the `reassoc` flag.
  static std::optional<Combiner> find(linalg::LinalgOp op, OpOperand &output);

  Value combine(ImplicitLocOpBuilder &b, Value left, Value right) const;

  /// The op that combines.
  StringRef name;
  /// The total of no terms.
  TypedAttr identity;
};

/// A kernel's loops are split in two. An *item* is one index of those that keep
/// all outputs apart, and no two threads write for the same one. An *iteration*
/// is one index of the others; an item's iterations run in order on one thread,
/// unless they may be reassociated.
struct LaunchConfig {
  /// Part of a loop's index: a number below `size`, times `step`.
  struct Digit {
    unsigned loop;
    int64_t size;
    int64_t step = 1;
  };

  struct Output {
    /// Whether it stays in a register during an item's iterations.
    bool held = false;
    std::optional<Combiner> combiner;
  };

  explicit LaunchConfig(const Kernel &kernel);

  int64_t getItems() const { return count(itemDigits); }
  int64_t getTripCount() const { return count(serialDigits); }
  /// How many threads one part needs.
  int64_t getThreads() const;
  int64_t getBlockThreads() const;
  /// The grid of one part, along x and along z.
  std::pair<int64_t, int64_t> getBlocks() const;
  bool needs64Bits() const;
  bool isFastItem() const;
  static int64_t count(ArrayRef<Digit> digits);

  /// Both have the digit that changes slowest first.
  SmallVector<Digit> itemDigits, serialDigits;
  SmallVector<Output> outputs;

  /// The loop along which memory lies, if there are loops. Each item or
  /// iteration covers `lanes` of its indices, which are one aligned access of
  /// any operand with stride 1.
  unsigned fast = 0;
  int64_t lanes = 1;

  /// The threads of a block go through `across` items, then through the
  /// `spread` threads that share each item's iterations, then through further
  /// items.
  int64_t across = 1;
  int64_t spread = 1;
  /// How many blocks share an item's iterations. If there are several, a second
  /// launch combines their totals.
  int64_t parts = 1;
};

/// Builds the work of one thread. The function's module gets the scratch memory
/// that this needs.
void buildThread(ImplicitLocOpBuilder &b, const Kernel &kernel,
                 const LaunchConfig &config, ValueRange arguments);

} // namespace mlir::shoal

#endif // SHOAL_TARGET_GPU_LAUNCHCONFIG_H
