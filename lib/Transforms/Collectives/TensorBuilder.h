/// \file
/// The local work that passes put around collectives.

#ifndef SHOAL_TRANSFORMS_COLLECTIVES_TENSORBUILDER_H
#define SHOAL_TRANSFORMS_COLLECTIVES_TENSORBUILDER_H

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

  /// The same elements in the same order.
  Value reshape(Value tensor, ArrayRef<int64_t> shape);
  /// Pads `tensor`, which is seen as `shape`, and returns it as [outer, k, the
  /// rest of a piece].
  Value cutIntoPieces(Value tensor, CutShape shape, int64_t k);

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

/// Gives the uses of an op's result to `value`, and erases the op.
void replace(Operation *op, Value value);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_COLLECTIVES_TENSORBUILDER_H
