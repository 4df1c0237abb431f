/// \file
/// Builds the ops that lowered programs use on buffers.

#ifndef SHOAL_DIALECT_SHOAL_BUFFERBUILDER_H
#define SHOAL_DIALECT_SHOAL_BUFFERBUILDER_H

#include "shoal/Dialect/Shoal/Shoal.h"

namespace mlir::shoal {

class BufferBuilder : public ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  Value index(int64_t value);
  /// `value` times `factor`.
  Value scale(Value value, int64_t factor);

  /// A contiguous temporary with the shape and elements of `like`.
  Value allocate(ShapedType like);
  /// `buffer` as `type`, from `bytes` on, or from its start.
  Value view(Value buffer, MemRefType type, Value bytes = nullptr);
  /// The start of `buffer` as a contiguous one with the shape and elements of
  /// `like`.
  Value viewAs(Value buffer, ShapedType like);
  /// Returns `buffer`, or a contiguous copy if it has gaps.
  Value makeContiguous(Value buffer);

  void copy(Value from, Value to);
};

inline MemRefType getMemRefType(Value buffer) {
  return cast<MemRefType>(buffer.getType());
}

/// The contiguous buffer type with the shape and elements of `like`.
inline MemRefType getContiguousType(ShapedType like) {
  return MemRefType::get(like.getShape(), like.getElementType());
}

} // namespace mlir::shoal

#endif // SHOAL_DIALECT_SHOAL_BUFFERBUILDER_H
