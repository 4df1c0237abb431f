/// \file
/// Making backward kernels over the loops of a forward one.

#ifndef SHOAL_TRANSFORMS_GRAD_FORMULAS_H
#define SHOAL_TRANSFORMS_GRAD_FORMULAS_H

#include "Cotangent.h"
#include "Transforms/Utils/Kernels.h"

#include "llvm/ADT/SmallBitVector.h"

namespace mlir::shoal {

/// Scalar ops that go on from the body of a forward kernel. They are not part
/// of the program: `store` makes a kernel of just those that one value needs,
/// with just the inputs that these read.
class Formulas {
public:
  explicit Formulas(linalg::GenericOp forward);

  /// Builds formulas.
  TensorBuilder builder;
  /// The length of each loop.
  const SmallVector<int64_t> ranges;

  /// The element of `tensor` that each iteration takes.
  Value read(Value tensor, AffineMap map);
  /// Says that `scalar` need not be computed again.
  void reuse(Value scalar, MappedTensor from) { reads[scalar] = from; }
  /// The loops along which `scalar` may change.
  llvm::SmallBitVector getLoops(Value scalar) const;

  /// Makes a tensor with one dimension for each of `loops`. It holds `scalar`,
  /// which must not change along the others.
  Value store(TensorBuilder &outside, Value scalar, ArrayRef<unsigned> loops);
  /// The same for the sum of `scalar` over the other loops, plus `start` if
  /// that is not null.
  Value sum(TensorBuilder &outside, Value scalar, ArrayRef<unsigned> loops,
            Value start);

  Operation *getForward() { return forward; }
  Block *getBlock() { return &scratch; }

private:
  /// What a value is computed from, with the ops in an order that works.
  struct BackwardSlice {
    SetVector<Value> inputs;
    SetVector<Operation *> ops;
  };
  void collect(Value scalar, BackwardSlice &slice) const;
  Value build(TensorBuilder &outside, Value scalar, ArrayRef<unsigned> loops,
              size_t parallel, Value start);

  linalg::GenericOp forward;
  Block scratch;
  DenseMap<Value, MappedTensor> reads;
};

/// Where along one dimension of a tensor each iteration reads.
struct Place {
  /// A scalar of the formulas, or null if `expression` tells.
  Value index;
  AffineExpr expression;
};

/// The transpose of reading a tensor of `type` at `places`: adds each
/// iteration's `scalar` there. The sum starts from `total`, which may be null.
Value scatterAdd(TensorBuilder &builder, Formulas &formulas, Value scalar,
                 ArrayRef<Place> places, RankedTensorType type, Value total);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_GRAD_FORMULAS_H
