/// \file
/// The loops of a kernel, or of one part of it. They are scalar, and shaped so
/// that LLVM vectorizes the innermost.

#include "../Kernel/Blocks.h"
#include "../Kernel/Body.h"
#include "../Kernel/Carry.h"
#include "../Kernel/Outline.h"
#include "Cut.h"
#include "Extrema.h"
#include "Parts.h"
#include "SumPlan.h"
#include "shoal/Target/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_OUTLINECPUKERNELSPASS
#include "shoal/Target/Passes.h.inc"

using Loop = LoopNest::Loop;

/// The edge of a tile of a transposing kernel, in elements.
constexpr int64_t tileSize = 16;

/// Moves the loop with the least traffic innermost, though no reducing loop
/// past another.
static void chooseInnermost(Kernel &kernel) {
  SmallVector<Loop> &loops = kernel.nest.loops;
  Loop *best = &loops.back();
  bool reducesInside = false;
  for (Loop &loop : llvm::reverse(loops)) {
    if (!(loop.reduces && reducesInside) &&
        kernel.getTraffic(loop) < kernel.getTraffic(*best))
      best = &loop;
    reducesInside |= loop.reduces;
  }
  std::rotate(best, best + 1, loops.end());
}

/// If the innermost loop uses little of each cache line of some operand, moves
/// a loop that uses the rest next to it. Returns whether to tile the two.
static bool pairTransposedLoops(Kernel &kernel) {
  SmallVector<Loop> &loops = kernel.nest.loops;
  if (llvm::any_of(loops, [](const Loop &loop) { return loop.reduces; }))
    return false;
  for (unsigned operand = 0; operand < kernel.nest.offsets.size(); ++operand) {
    if (kernel.getStrideBytes(loops.back(), operand) < cacheLineBytes)
      continue;
    Loop *along = llvm::find_if(loops, [&](auto &loop) {
      return std::abs(loop.strides[operand]) == 1;
    });
    if (along == loops.end())
      continue;
    std::rotate(along, along + 1, loops.end() - 1);
    return loops.back().size > tileSize;
  }
  return false;
}

namespace {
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
  void endTrip(MutableArrayRef<Value> held);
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
  ArrayRef<Loop> loops;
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
} // namespace

LoopBuilder::LoopBuilder(ImplicitLocOpBuilder &b, const Kernel &kernel,
                         ValueRange arguments, bool tiled)
    : b(b), loops(kernel.nest.loops), body(b, kernel, arguments),
      blocks(kernel), plan(kernel, blocks), tiled(tiled),
      firstOutput(linalg::LinalgOp(kernel.op).getNumDpsInputs()),
      indices(loops.size()) {
  if (plan.first != SumPlan::none)
    blocks.allocate(b, plan.slots);
  for (const Loop &loop : loops)
    windows.push_back({{}, loop.size});
  for (unsigned i = firstOutput; i < kernel.op->getNumOperands(); ++i) {
    size_t depth = loops.size();
    if (kernel.canHold(i))
      while (depth > 0 && loops[depth - 1].strides[i] == 0)
        --depth;
    depths.push_back(depth);
  }
}

void LoopBuilder::build(size_t depth, MutableArrayRef<Value> held) {
  if (depth == loops.size()) {
    llvm::copy(body.compute(indices, held), held.begin());
  } else {
    for (auto [output, value] : llvm::enumerate(held))
      if (depths[output] == depth)
        value = body.load(firstOutput + output, indices);
    if (tiled && depth + 2 == loops.size())
      buildTiles(depth, held);
    else if (depth == plan.first)
      buildSums(depth, held);
    else
      buildLoop(depth, held);
  }
  for (auto [output, value] : llvm::enumerate(held))
    if (depths[output] == depth)
      body.store(std::exchange(value, {}), firstOutput + output, indices);
}

void LoopBuilder::keepToPart(const Cut &cut, Value part) {
  windows[cut.loop] = {arith::MulIOp::create(b, part, constant(cut.width),
                                             arith::IntegerOverflowFlags::nsw),
                       cut.width};
}

Value LoopBuilder::countTrips(size_t depth) {
  int64_t size = loops[depth].size;
  Window window = windows[depth];
  if (window.count)
    return window.count;
  Value most = constant(std::min(size, window.width));
  if (size <= window.width || size % window.width == 0)
    return most;
  return arith::MinUIOp::create(
      b, most, arith::SubIOp::create(b, constant(size), window.start));
}

void LoopBuilder::sweep(size_t depth, int64_t step, MutableArrayRef<Value> held,
                        function_ref<void(Value)> inside) {
  Window window = windows[depth];
  Value zero = constant(0), end = countTrips(depth);
  buildFor(b, zero, end, constant(step), held, [&](Value index) {
    inside(window.start ? arith::AddIOp::create(b, window.start, index)
                        : index);
  });
}

void LoopBuilder::buildLoop(size_t depth, MutableArrayRef<Value> held) {
  sweep(depth, 1, held, [&](Value index) {
    indices[depth] = index;
    build(depth + 1, held);
    if (depth == plan.carrier)
      endTrip(held);
  });
}

void LoopBuilder::buildSums(size_t depth, MutableArrayRef<Value> held) {
  if (depth == loops.size()) {
    forTotals(plan.first, Blocks::Step::Start, held);
    if (plan.jammed > 1)
      buildJammed(held);
    else if (plan.first + 1 == loops.size())
      buildRow(held);
    else
      buildLoop(plan.first, held);
    return forTotals(plan.first, Blocks::Step::Finish, held);
  }
  int64_t width = plan.widths[depth];
  if (loops[depth].reduces || windows[depth].width <= width)
    return buildSums(depth + 1, held);
  Value end = countTrips(depth);
  if (Value start = windows[depth].start)
    end = arith::AddIOp::create(b, start, end);
  sweep(depth, width, held, [&](Value start) {
    Value left = arith::SubIOp::create(b, end, start);
    windows[depth] = {start, width,
                      arith::MinUIOp::create(b, constant(width), left)};
    buildSums(depth + 1, held);
  });
}

void LoopBuilder::buildRow(MutableArrayRef<Value> held) {
  sweep(plan.first, plan.period, held, [&](Value start) {
    windows[plan.first] = {start, plan.period};
    sweep(plan.first, 1, held, [&](Value index) {
      indices[plan.first] = index;
      build(loops.size(), held);
    });
    forTotals(loops.size(), Blocks::Step::Carry, held);
  });
}

void LoopBuilder::buildJammed(MutableArrayRef<Value> held) {
  size_t rows = plan.first, columns = rows + 1;
  auto addRows = [&](Value first, int64_t count) {
    auto each = llvm::map_to_vector(llvm::seq(count), [&](int64_t n) -> Value {
      return arith::AddIOp::create(b, first, constant(n));
    });
    sweep(columns, 1, {}, [&](Value column) {
      indices[columns] = column;
      SmallVector<Value> totals(held.size());
      for (Value row : each) {
        indices[rows] = row;
        totals = body.compute(indices, totals);
      }
      for (auto [output, total] : llvm::enumerate(totals))
        body.store(total, firstOutput + output, indices);
    });
  };
  int64_t rest = loops[rows].size % plan.jammed;
  Value zero = constant(0), end = constant(loops[rows].size - rest);
  buildFor(b, zero, end, constant(plan.jammed), {}, [&](Value first) {
    addRows(first, plan.jammed);
    endTrip(held);
  });
  if (rest > 0)
    addRows(end, rest);
}

void LoopBuilder::endTrip(MutableArrayRef<Value> held) {
  Value trip = constant(0);
  for (size_t depth = plan.first; depth <= plan.carrier; ++depth)
    if (loops[depth].reduces)
      trip = scaleAndAdd(trip, loops[depth].size, indices[depth]);
  Value done = arith::AddIOp::create(b, trip, constant(1));
  // Other outputs stay out of the branch, which would hide a running maximum.
  SmallVector<Value> totals(held.size());
  for (const Blocks::Sum &sum : blocks.sums)
    totals[sum.output] = held[sum.output];
  buildIf(b, Blocks::isBoundary(b, done, plan.period), totals,
          [&] { forTotals(plan.carrier + 1, Blocks::Step::Carry, totals); });
  for (const Blocks::Sum &sum : blocks.sums)
    held[sum.output] = totals[sum.output];
}

void LoopBuilder::forTotals(size_t depth, Blocks::Step step,
                            MutableArrayRef<Value> held) {
  if (depth < loops.size()) {
    if (loops[depth].reduces)
      return forTotals(depth + 1, step, held);
    return sweep(depth, 1, {}, [&](Value index) {
      indices[depth] = index;
      forTotals(depth + 1, step, held);
    });
  }
  Value slot = constant(0);
  for (size_t loop = plan.first; loop < loops.size(); ++loop) {
    if (loops[loop].reduces)
      continue;
    slot = scaleAndAdd(slot, plan.widths[loop], indices[loop]);
    if (Value start = windows[loop].start)
      slot = arith::SubIOp::create(b, slot, start);
  }
  for (const Blocks::Sum &sum : blocks.sums) {
    unsigned operand = firstOutput + sum.output;
    if (Value &total = held[sum.output])
      total = Blocks::take(b, step, sum, slot, total);
    else
      body.store(Blocks::take(b, step, sum, slot, body.load(operand, indices)),
                 operand, indices);
  }
}

void LoopBuilder::buildTiles(size_t depth, MutableArrayRef<Value> held) {
  if (depth == loops.size())
    return buildLoop(depth - 2, held);
  sweep(depth, tileSize, held, [&](Value start) {
    windows[depth] = {start, tileSize};
    buildTiles(depth + 1, held);
  });
}

/// If it cuts the kernel, this adds an argument for a part's index, and enters
/// the function in `parts`.
static void buildLoops(ImplicitLocOpBuilder &b, Kernel &kernel,
                       ValueRange arguments, llvm::StringMap<int64_t> &parts) {
  bool tiled = false;
  if (kernel.nest.loops.size() > 1) {
    chooseInnermost(kernel);
    tiled = pairTransposedLoops(kernel);
  }
  LoopBuilder builder(b, kernel, arguments, tiled);
  if (std::optional<Cut> cut = Cut::find(kernel, tiled ? tileSize : 1)) {
    auto function = cast<func::FuncOp>(b.getBlock()->getParentOp());
    unsigned last = function.getNumArguments();
    (void)function.insertArgument(last, b.getIndexType(), {}, b.getLoc());
    builder.keepToPart(*cut, function.getArgument(last));
    parts[function.getName()] = cut->parts;
  }
  SmallVector<Value> held(kernel.op.getNumDpsInits());
  builder.build(0, held);
  b.getBlock()->walk(carryExtremaAsIntegers);
}

namespace {
struct OutlineCpuKernelsPass final
    : impl::OutlineCpuKernelsPassBase<OutlineCpuKernelsPass> {
  void runOnOperation() override {
    llvm::StringMap<int64_t> parts;
    outlineKernels(getOperation(), [&](ImplicitLocOpBuilder &b, Kernel &kernel,
                                       ValueRange arguments) {
      buildLoops(b, kernel, arguments, parts);
    });
    offerParts(getOperation(), parts);
  }
};
} // namespace
} // namespace mlir::shoal
