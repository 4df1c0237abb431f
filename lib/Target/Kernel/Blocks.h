/// \file
/// Adds a kernel's long f32 sums in blocks. The body keeps its f32 total, which
/// starts afresh with each block, and the blocks' totals add up in f64.

#ifndef SHOAL_TARGET_KERNEL_BLOCKS_H
#define SHOAL_TARGET_KERNEL_BLOCKS_H

#include "Kernel.h"

namespace mlir::shoal {

class Blocks {
public:
  /// What becomes of the body's total before the first block, between two, and
  /// after the last.
  enum class Step { Start, Carry, Finish };

  /// A sum takes its terms in just the reducing loops.
  struct Sum {
    /// Its position among the kernel's outputs.
    unsigned output;
    Type type;
    /// The f64 totals.
    Value slots;
  };

  explicit Blocks(const Kernel &kernel);

  /// Gives each sum that many totals on the stack. It must be called at the
  /// start of the function.
  void allocate(ImplicitLocOpBuilder &b, int64_t slots);
  /// Returns what takes the place of `total`.
  static Value take(ImplicitLocOpBuilder &b, Step step, const Sum &sum,
                    Value slot, Value total);
  /// Builds the test of whether `count`, an index, is a multiple of `period`.
  static Value isBoundary(ImplicitLocOpBuilder &b, Value count, int64_t period);

  SmallVector<Sum> sums;
  /// Whether each block must be the next `blockTerms` terms in the order of the
  /// loops. The bits then depend on no layout and no processor.
  bool ordered = false;
};

} // namespace mlir::shoal

#endif // SHOAL_TARGET_KERNEL_BLOCKS_H
