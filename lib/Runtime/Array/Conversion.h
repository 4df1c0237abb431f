/// \file
/// Gives NumPy's default types, float64, int64 and complex128, the type of the
/// tensor that they are meant for.

#ifndef SHOAL_RUNTIME_ARRAY_CONVERSION_H
#define SHOAL_RUNTIME_ARRAY_CONVERSION_H

#include "Runtime/Array/HostArray.h"
#include "Runtime/Array/NarrowFloat.h"

namespace shoal::runtime {

/// A float is rounded to the nearest value. A value does not fit if it
/// overflows, or is no whole number and meant for an integer.
class Conversion {
public:
  /// `from` is a `HostArray`'s type name. Returns nothing if that serves `to`
  /// as it is, or is not converted to it. A signless integer has the signed
  /// range.
  static std::optional<Conversion> find(std::string_view from,
                                        const ElementType &to);

  /// Converts `count` elements, but stops at one that does not fit. Returns how
  /// many it has converted.
  int64_t convert(std::byte *to, int64_t toStride, const std::byte *from,
                  int64_t fromStride, int64_t count, bool bigEndian) const;

  /// Converts a dense row-major array. Fails, with the element's index and
  /// value, if one does not fit.
  void convertArray(std::byte *to, const std::byte *from,
                    const Shape &shape) const;
  /// Fails likewise. With `entries`, it looks at only so many of the first
  /// axis.
  void check(const HostArray &array, std::optional<int64_t> entries) const;

private:
  Conversion(const ElementType &source, const ElementType &target);

  /// For a complex target, this writes one part of each element.
  template <typename Number>
  int64_t convertReals(std::byte *to, int64_t toStride, const std::byte *from,
                       int64_t fromStride, int64_t count, bool bigEndian) const;
  [[noreturn]] void failAt(const std::byte *first, int64_t offset,
                           const Shape &shape, const Strides &strides,
                           bool bigEndian) const;

  const ElementType &source, &target;
  const NarrowFloat *narrow;
  /// The range of an integer or a boolean.
  int64_t low = 0;
  uint64_t high = 1;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_ARRAY_CONVERSION_H
