/// \file
/// The loops of a kernel on one core. They are scalar, and shaped so that LLVM
/// vectorizes the innermost.

#include "../Kernel/Body.h"
#include "../Kernel/Carry.h"
#include "../Kernel/Outline.h"
#include "Extrema.h"
#include "shoal/Target/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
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

  /// Builds the loops from `depth` inward. `held` has the value of each output
  /// that is kept in a register around them, else null, and is updated.
  void build(size_t depth, MutableArrayRef<Value> held);

private:
  void buildLoop(size_t depth, MutableArrayRef<Value> held);
  void buildTiles(size_t depth, MutableArrayRef<Value> held);
  Value constant(int64_t value) {
    return arith::ConstantIndexOp::create(b, value);
  }

  ImplicitLocOpBuilder &b;
  ArrayRef<Loop> loops;
  KernelBody body;
  bool tiled;
  unsigned firstOutput;
  /// For each output, how many loops lie outside its load and its store.
  SmallVector<size_t> depths;
  SmallVector<Value> indices;
  /// For the two loops that are tiled, where the present tile begins.
  SmallVector<Value> tileStarts;
};
} // namespace

LoopBuilder::LoopBuilder(ImplicitLocOpBuilder &b, const Kernel &kernel,
                         ValueRange arguments, bool tiled)
    : b(b), loops(kernel.nest.loops), body(b, kernel, arguments), tiled(tiled),
      firstOutput(linalg::LinalgOp(kernel.op).getNumDpsInputs()),
      indices(loops.size()), tileStarts(loops.size()) {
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
    else
      buildLoop(depth, held);
  }
  for (auto [output, value] : llvm::enumerate(held))
    if (depths[output] == depth)
      body.store(std::exchange(value, {}), firstOutput + output, indices);
}

void LoopBuilder::buildLoop(size_t depth, MutableArrayRef<Value> held) {
  int64_t size = loops[depth].size;
  Value start = tileStarts[depth];
  Value zero = constant(0);
  Value end = constant(start ? std::min(size, tileSize) : size);
  if (start && size > tileSize && size % tileSize != 0)
    end = arith::MinUIOp::create(
        b, end, arith::SubIOp::create(b, constant(size), start));
  buildFor(b, zero, end, constant(1), held, [&](Value index) {
    indices[depth] = start ? arith::AddIOp::create(b, start, index) : index;
    build(depth + 1, held);
  });
}

void LoopBuilder::buildTiles(size_t depth, MutableArrayRef<Value> held) {
  if (depth == loops.size())
    return buildLoop(depth - 2, held);
  Value zero = constant(0), size = constant(loops[depth].size);
  buildFor(b, zero, size, constant(tileSize), held, [&](Value start) {
    tileStarts[depth] = start;
    buildTiles(depth + 1, held);
  });
}

static void buildLoops(ImplicitLocOpBuilder &b, Kernel &kernel,
                       ValueRange arguments) {
  bool tiled = false;
  if (kernel.nest.loops.size() > 1) {
    chooseInnermost(kernel);
    tiled = pairTransposedLoops(kernel);
  }
  SmallVector<Value> held(kernel.op.getNumDpsInits());
  LoopBuilder(b, kernel, arguments, tiled).build(0, held);
  b.getBlock()->walk(carryExtremaAsIntegers);
}

namespace {
struct OutlineCpuKernelsPass final
    : impl::OutlineCpuKernelsPassBase<OutlineCpuKernelsPass> {
  void runOnOperation() override { outlineKernels(getOperation(), buildLoops); }
};
} // namespace
} // namespace mlir::shoal
