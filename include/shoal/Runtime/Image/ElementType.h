/// \file
/// The element types that a tensor may have.

#ifndef SHOAL_RUNTIME_IMAGE_ELEMENTTYPE_H
#define SHOAL_RUNTIME_IMAGE_ELEMENTTYPE_H

#include <cstdint>
#include <string_view>

namespace shoal::runtime {

/// There is one of these for each type, so they compare by address.
struct ElementType {
  enum class Family { Bool, Integer, Float, Complex };

  /// As MLIR spells it: "f32", "complex<f64>". It ends with a NUL.
  std::string_view name;
  Family family;
  /// The size in memory. A boolean is a byte that holds 0 or 1.
  int64_t bytes;

  /// Only the types of arguments and results tell: "ui8" to "ui64".
  bool isUnsigned() const { return name.starts_with('u'); }
};

/// Returns the type of that name, or null if tensors cannot have it.
const ElementType *findElementType(std::string_view name);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_IMAGE_ELEMENTTYPE_H
