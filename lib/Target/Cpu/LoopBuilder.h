/// \file
/// Builds the loops of a CPU kernel around its body.

#ifndef SHOAL_TARGET_CPU_LOOPBUILDER_H
#define SHOAL_TARGET_CPU_LOOPBUILDER_H

#include "Cut.h"
#include "SumPlan.h"
#include "Target/Kernel/Body.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::shoal {

class LoopBuilder {
public:
  LoopBuilder(ImplicitLocOpBuilder &b, const Kernel &kernel,
              ValueRange arguments, bool tiled);

  /// Keeps the loops to the part with that index.
  void keepToPart(const Cut &cut, Value part);

  /// Builds the loops from `depth` inward. `held` has the value of each output
  /// that is kept in a register around them, else null, and is updated.
  void build(size_t depth, MutableArrayRef<Value> held);

private:
  /// The `width` trips of a loop from `start` on, or as many as it has left.
  struct Window {
    /// Null for the whole loop.
    Value start;
    int64_t width;
    /// The number of trips. If null, `start` is a multiple of `width`.
    Value count = nullptr;
  };

  Value countTrips(size_t depth);
  /// Loops over a window in steps of `step`, and calls `inside` with the index.
  void sweep(size_t depth, int64_t step, MutableArrayRef<Value> held,
             function_ref<void(Value)> inside);
  void buildLoop(size_t depth, MutableArrayRef<Value> held);
  void buildTiles(size_t depth, MutableArrayRef<Value> held);
  /// Builds the loops from the outermost reducing one inward, once for each
  /// tile of the loops from `depth` on.
  void buildSums(size_t depth, MutableArrayRef<Value> held);
  /// An ordered sum along the innermost loop, with no test after each term.
  void buildRow(MutableArrayRef<Value> held);
  void buildJammed(MutableArrayRef<Value> held);
  /// How many trips the carrier has made before the present one.
  Value numberTrip();
  void endTrip(MutableArrayRef<Value> held);
  void carryIf(Value condition, MutableArrayRef<Value> held);
  /// Takes a step for each total that the loops from `depth` inward reach.
  void forTotals(size_t depth, Blocks::Step step, MutableArrayRef<Value> held);
  Value scaleAndAdd(Value high, int64_t scale, Value low) {
    return arith::AddIOp::create(
        b, arith::MulIOp::create(b, high, constant(scale)), low);
  }
  Value constant(int64_t value) {
    return arith::ConstantIndexOp::create(b, value);
  }

  ImplicitLocOpBuilder &b;
  ArrayRef<LoopNest::Loop> loops;
  KernelBody body;
  Blocks blocks;
  SumPlan plan;
  bool tiled;
  unsigned firstOutput;
  /// For each output, how many loops lie outside its load and its store.
  SmallVector<size_t> depths;
  SmallVector<Value> indices;
  /// For each loop, the present part or tile.
  SmallVector<Window> windows;
};

} // namespace mlir::shoal

#endif // SHOAL_TARGET_CPU_LOOPBUILDER_H
