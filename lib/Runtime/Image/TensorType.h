/// \file
/// A tensor's type, as C sees it.

#ifndef SHOAL_RUNTIME_IMAGE_TENSORTYPE_H
#define SHOAL_RUNTIME_IMAGE_TENSORTYPE_H

#include "shoal/Runtime/External.h"
#include "shoal/Runtime/Image/ElementType.h"

#include <span>

namespace shoal::runtime {

/// The result points into `shape`.
inline ShoalTensorType describeType(const ElementType &type,
                                    std::span<const int64_t> shape) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it has a NUL.
  return {type.name.data(), std::ssize(shape), shape.data()};
}

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_IMAGE_TENSORTYPE_H
