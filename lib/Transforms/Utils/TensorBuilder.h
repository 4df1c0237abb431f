/// \file
/// The local work that passes put around collectives.

#ifndef SHOAL_TRANSFORMS_UTILS_TENSORBUILDER_H
#define SHOAL_TRANSFORMS_UTILS_TENSORBUILDER_H

#include "shoal/Dialect/Shoal/Shoal.h"

namespace mlir::shoal {

/// Builds before an op, at its location.
class TensorBuilder : public ImplicitLocOpBuilder {
public:
  explicit TensorBuilder(Operation *op)
      : ImplicitLocOpBuilder(op->getLoc(), op) {}

  /// Computes one element from one element of each input.
  using Element = function_ref<Value(ValueRange elements)>;

  /// A tensor of `type` from inputs that have its shape or are 0-D.
  Value map(ShapedType type, ValueRange inputs, Element element);
  /// The same for one input, whose shape the result has.
  Value map(Type elementType, Value input, function_ref<Value(Value)> element);

  /// A scalar or a tensor with another element type.
  Value convert(Value value, Type element);
  /// The same elements in the same order.
  Value reshape(Value tensor, ArrayRef<int64_t> shape);
  /// Pads `tensor`, which is seen as `shape`, and returns it as [outer, k, the
  /// rest of a piece].
  Value cutIntoPieces(Value tensor, CutShape shape, int64_t k);
  /// The reverse: a tensor of `type` from its pieces, without their padding.
  Value joinPieces(Value pieces, ShapedType type, std::optional<int64_t> dim);

  Value index(int64_t value);
  /// A scalar of an integer, float or complex type, all of whose parts are
  /// `value`.
  Value scalar(Type type, double value);
  /// The zero of any element type.
  Value zero(Type type);
  Value square(Value scalar);
  /// The size of this replica's own group, as a scalar of an integer, float or
  /// index type.
  Value groupSize(Grouped op, Type type);
};

inline ShapedType getShapedType(Value tensor) {
  return cast<ShapedType>(tensor.getType());
}

/// Makes `op` reduce elements of type `carrier`, with `encode` before it and
/// `decode` after it. Padding and the results off a root are zeros of
/// `carrier`, so `decode` must turn zero into zero.
void carryAs(Reduction op, TensorBuilder &builder, Type carrier,
             function_ref<Value(Value)> encode,
             function_ref<Value(Value)> decode);

/// Gives the uses of an op's result to `value`, and erases the op.
void replace(Operation *op, Value value);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_UTILS_TENSORBUILDER_H
