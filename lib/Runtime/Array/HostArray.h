/// \file
/// An array as the user gave it, in whatever order and byte order it has.

#ifndef SHOAL_RUNTIME_ARRAY_HOSTARRAY_H
#define SHOAL_RUNTIME_ARRAY_HOSTARRAY_H

#include "Runtime/Image/Shape.h"
#include "Support/Mapping.h"
#include "shoal/Runtime/Image/ElementType.h"

namespace shoal::runtime {

struct HostArray {
  /// The element type as MLIR would spell it; "ui8" stands for "i8" too, and
  /// "raw8" and "raw16" for the floats that NumPy lacks.
  std::string typeName;
  Shape shape;
  Strides strides;
  bool bigEndian = false;

  /// The elements lie in `file` from `offset` on, or else in `bytes`.
  std::shared_ptr<const Mapping> file;
  int64_t offset = 0;
  std::vector<std::byte> bytes;

  const std::byte *data() const {
    return file ? file->data() + offset : bytes.data();
  }

  /// Whether elements of `typeName` may be given for a tensor of `type`.
  static bool serves(std::string_view typeName, const ElementType &type) {
    if (type.name == "index")
      return typeName == "index" || typeName == "i64" || typeName == "ui64";
    return typeName == type.name || typeName == "u" + std::string(type.name) ||
           (typeName == "raw16" && type.name == "bf16") ||
           (typeName == "raw8" && type.name.starts_with("f8"));
  }
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_ARRAY_HOSTARRAY_H
