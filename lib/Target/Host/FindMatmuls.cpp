#include "Target/Lowering.h"
#include "Target/Pointers.h"
#include "shoal/Analysis/BufferRange.h"
#include "shoal/Analysis/Contraction.h"
#include "shoal/Analysis/LoopNest.h"
#include "shoal/Dialect/Host/Host.h"
#include "shoal/Dialect/Shoal/Precision.h"
#include "shoal/Target/Passes.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_FINDMATMULSPASS
#include "shoal/Target/Passes.h.inc"

using Loop = LoopNest::Loop;

namespace {
enum Operand { A, B, C };
enum Role { K, N, M, Batch };

/// A contraction as a batch of matrix products, repeated by further loops.
struct Product {
  std::array<Loop, 4> byRole;
  LoopNest rest;
};
} // namespace

/// Below this many multiplications a plain loop beats packing the operands.
constexpr double minMultiplications = 512;

static MemRefType getType(linalg::LinalgOp op, Operand operand) {
  return cast<MemRefType>(op->getOperand(operand).getType());
}

/// Whether C overlaps neither A, B nor itself, as the runtime requires.
static bool hasSeparateOutput(linalg::LinalgOp op, LoopNest nest) {
  BufferRange written = BufferRange::of(op->getOperand(C));
  for (Operand input : {A, B})
    if (written.mayOverlap(BufferRange::of(op->getOperand(input))))
      return false;
  nest.orderByOperand(C);
  int64_t extent = 1;
  for (const Loop &loop : llvm::reverse(nest.loops)) {
    if (!loop.reduces && loop.strides[C] < extent)
      return false;
    extent += (loop.size - 1) * loop.strides[C];
  }
  return true;
}

static Role getRole(const Loop &loop) {
  if (loop.reduces)
    return K;
  if ((loop.strides[A] == 0) == (loop.strides[B] == 0))
    return Batch;
  return loop.strides[B] == 0 ? M : N;
}

/// Removes and returns the longest loop that `fits`, or else one of size 1.
static Loop takeLongest(LoopNest &nest, function_ref<bool(const Loop &)> fits) {
  Loop *longest = nullptr;
  for (Loop &loop : nest.loops)
    if (fits(loop) && (!longest || loop.size >= longest->size))
      longest = &loop;
  if (!longest)
    return {1, false, {0, 0, 0}, {}};
  Loop taken = *longest;
  nest.loops.erase(longest);
  return taken;
}

static std::optional<Product> matchProduct(linalg::LinalgOp op) {
  if (!isFloatContraction(op) || !llvm::all_of(op->getOperandTypes(), isBuffer))
    return std::nullopt;
  LoopNest nest = LoopNest::of(op);
  if (!hasSeparateOutput(op, nest))
    return std::nullopt;
  nest.orderByOperand(C);
  nest.orderBy(getRole);
  nest.merge();

  Product product;
  double multiplications = 1;
  for (Role role : {K, N, M}) {
    Loop &loop = product.byRole[role];
    loop = takeLongest(nest, [&](auto &l) { return getRole(l) == role; });
    if (loop.size == 1)
      return std::nullopt;
    multiplications *= loop.size;
  }
  if (multiplications < minMultiplications)
    return std::nullopt;
  // An input may have a batch stride of zero, so any parallel loop will do.
  product.byRole[Batch] = takeLongest(nest, [](auto &l) { return !l.reduces; });
  product.rest = std::move(nest);
  return product;
}

/// Whether each matrix lies row by row or column by column, perhaps with gaps.
static bool hasBlasStrides(const Product &product) {
  return llvm::all_of(std::array{A, B, C}, [&](Operand operand) {
    const Loop &rows = product.byRole[operand == B ? K : M];
    const Loop &columns = product.byRole[operand == A ? K : N];
    auto liesAlong = [&](const Loop &inner, const Loop &outer) {
      return inner.strides[operand] == 1 &&
             outer.strides[operand] >= inner.size;
    };
    return liesAlong(rows, columns) || liesAlong(columns, rows);
  });
}

/// Whether `op` does nothing but set every element of `buffer` to +0.
static bool fillsWithZero(linalg::LinalgOp op, Value buffer) {
  if (op.getNumDpsInits() != 1)
    return false;
  OpOperand *output = op.getDpsInitOperand(0);
  auto filled = cast<MemRefType>(output->get().getType());
  auto wanted = cast<MemRefType>(buffer.getType());
  bool sameElements =
      output->get() == buffer ||
      (BufferRange::of(output->get()).isSame(BufferRange::of(buffer)) &&
       (filled == wanted || (isContiguous(filled) && isContiguous(wanted))));
  Value value = op.getBlock()->getTerminator()->getOperand(0);
  if (auto argument = dyn_cast<BlockArgument>(value);
      argument && argument.getOwner() == op.getBlock())
    value = op.getMatchingOpOperand(argument)->get();
  return sameElements && op.getMatchingIndexingMap(output).isPermutation() &&
         matchPattern(value, m_PosZeroFloat());
}

/// Erases the op before `op` if it only zeroes what the product then covers.
static bool eraseZeroFill(linalg::LinalgOp op, const Product &product) {
  int64_t covered = 1;
  for (Role role : {N, M, Batch})
    covered *= product.byRole[role].size;
  for (const Loop &loop : product.rest.loops)
    covered *= loop.reduces ? 0 : loop.size;
  if (covered != getType(op, C).getNumElements())
    return false;
  Operation *before = op->getPrevNode();
  while (before && !isa<linalg::LinalgOp>(before) && isMemoryEffectFree(before))
    before = before->getPrevNode();
  auto fill = dyn_cast_if_present<linalg::LinalgOp>(before);
  if (!fill || !fillsWithZero(fill, op->getOperand(C)))
    return false;
  fill->erase();
  return true;
}

/// The three dimensions of one operand, for the given index of each other loop.
static Value createView(ImplicitLocOpBuilder &b, linalg::LinalgOp op,
                        const Product &product, Operand operand,
                        ValueRange indices) {
  auto steps = llvm::map_to_vector(
      product.rest.loops, [&](auto &loop) { return loop.strides[operand]; });
  SmallVector<int64_t> shape, strides;
  for (Role role : {Batch, operand == B ? K : M, operand == A ? K : N}) {
    shape.push_back(product.byRole[role].size);
    strides.push_back(product.byRole[role].strides[operand]);
  }
  Type element = getType(op, operand).getElementType();
  return viewElements(b, op->getOperand(operand), indices, steps,
                      getBufferType(shape, element, strides));
}

static void replaceByMatmul(linalg::LinalgOp op, const Product &product,
                            bool forBlas) {
  bool accumulate = !eraseZeroFill(op, product);
  ImplicitLocOpBuilder b(op.getLoc(), op);
  SmallVector<Value> indices;
  for (const Loop &loop : product.rest.loops) {
    Value zero = arith::ConstantIndexOp::create(b, 0);
    Value size = arith::ConstantIndexOp::create(b, loop.size);
    Value one = arith::ConstantIndexOp::create(b, 1);
    auto hostLoop = scf::ForOp::create(b, zero, size, one);
    indices.push_back(hostLoop.getInductionVar());
    b.setInsertionPointToStart(hostLoop.getBody());
  }
  SmallVector<Value> views;
  for (Operand operand : {A, B, C})
    views.push_back(createView(b, op, product, operand, indices));
  bool noTf32 = forBlas && getType(op, A).getElementType().isF32() &&
                hasFullPrecision(op);
  host::MatmulOp::create(b, views[A], views[B], views[C], accumulate, noTf32);
  op->erase();
}

namespace {
struct FindMatmulsPass final : impl::FindMatmulsPassBase<FindMatmulsPass> {
  using Base::Base;
  void runOnOperation() override {
    if (failed(checkLoweredOps(getOperation())))
      return signalPassFailure();
    getOperation().walk([&](linalg::LinalgOp op) {
      std::optional<Product> product = matchProduct(op);
      if (product && (!blasStrides || hasBlasStrides(*product)))
        replaceByMatmul(op, *product, blasStrides);
    });
    // What is left becomes plain multiplications.
    getOperation().walk([](arith::MulFOp product) {
      product->removeDiscardableAttr(fullPrecisionAttrName);
    });
  }
};
} // namespace
} // namespace mlir::shoal
