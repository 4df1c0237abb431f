#include "Runtime/Image/Shape.h"

#include <algorithm>

namespace shoal::runtime {

std::optional<int64_t> byteCount(const Shape &shape, int64_t elementBytes) {
  if (std::ranges::count(shape, 0) > 0)
    return 0;
  int64_t bytes = elementBytes;
  for (int64_t extent : shape)
    if (__builtin_mul_overflow(bytes, extent, &bytes))
      return std::nullopt;
  return bytes;
}

Strides rowMajor(const Shape &shape, int64_t elementBytes) {
  Strides strides(shape.size());
  int64_t stride = std::ranges::count(shape, 0) > 0 ? 0 : elementBytes;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis])
    strides[axis] = stride;
  return strides;
}

std::string spellType(const Shape &shape, std::string_view element) {
  std::string text = "tensor<";
  for (int64_t extent : shape)
    text += std::to_string(extent) + "x";
  return text.append(element) + ">";
}

std::string spellShape(const Shape &shape) {
  std::string text;
  for (int64_t extent : shape)
    text.append(text.empty() ? "" : ", ").append(std::to_string(extent));
  return "(" + text + (shape.size() == 1 ? ",)" : ")");
}

} // namespace shoal::runtime
