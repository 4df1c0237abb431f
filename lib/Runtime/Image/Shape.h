/// \file
/// The extents of an array, and where its elements lie.

#ifndef SHOAL_RUNTIME_IMAGE_SHAPE_H
#define SHOAL_RUNTIME_IMAGE_SHAPE_H

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace shoal::runtime {

using Shape = std::vector<int64_t>;
/// For each axis, the bytes from one element to the next.
using Strides = std::vector<int64_t>;

/// Returns the size of a dense array, or nothing if that is beyond 63 bits.
std::optional<int64_t> byteCount(const Shape &shape, int64_t elementBytes);

/// Returns the strides of a dense array whose `byteCount` exists. Those of an
/// empty array are zero.
Strides rowMajor(const Shape &shape, int64_t elementBytes);

/// Returns "2x3xf32" within MLIR's "tensor<>".
std::string spellType(const Shape &shape, std::string_view element);
/// Returns "(2, 3)", as Python writes a tuple.
std::string spellShape(const Shape &shape);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_IMAGE_SHAPE_H
