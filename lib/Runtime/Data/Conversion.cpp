#include "Data/Conversion.h"

#include "Data/ElementText.h"
#include "shoal/Runtime/Error.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

namespace shoal::runtime {

using enum ElementType::Family;

Conversion::Conversion(const ElementType &source, const ElementType &target,
                       bool toUnsigned)
    : source(source), target(target), narrow(NarrowFloat::find(target.name)) {
  if (target.family != Integer)
    return;
  high = UINT64_MAX >> (64 - 8 * target.bytes + !toUnsigned);
  low = toUnsigned ? 0 : -static_cast<int64_t>(high) - 1;
}

std::optional<Conversion> Conversion::find(std::string_view from,
                                           const ElementType &to,
                                           bool toUnsigned) {
  bool converts = from == "f64" || from == "i64" ||
                  (from == "complex<f64>" && to.family == Complex);
  if (!converts || HostArray::serves(from, to))
    return std::nullopt;
  return Conversion(*findElementType(from), to, toUnsigned);
}

template <typename Number>
static Number load(const std::byte *from, bool bigEndian) {
  uint64_t bits = 0;
  std::memcpy(&bits, from, sizeof bits);
  return std::bit_cast<Number>(bigEndian ? __builtin_bswap64(bits) : bits);
}

/// Stores the low bytes of `bits`. A copy of a fixed size is one instruction.
static void storeBits(uint64_t bits, int64_t bytes, std::byte *to) {
  bytes == 1   ? std::memcpy(to, &bits, 1)
  : bytes == 2 ? std::memcpy(to, &bits, 2)
  : bytes == 4 ? std::memcpy(to, &bits, 4)
               : std::memcpy(to, &bits, 8);
}

/// Stores one real number, which for a complex target is one of its parts.
template <typename Number>
bool Conversion::store(Number value, std::byte *to) const {
  auto real = static_cast<double>(value);
  if (target.family == Bool || target.family == Integer) {
    // As a double, the largest 64-bit integer is rounded up to the bound.
    bool fits = real >= static_cast<double>(low) &&
                real < static_cast<double>(high) + 1;
    if (!fits)
      return false;
    uint64_t bits =
        value < 0 ? static_cast<int64_t>(value) : static_cast<uint64_t>(value);
    storeBits(bits, target.bytes, to);
    return std::trunc(real) == real;
  }
  if (narrow) {
    std::optional<uint16_t> bits = narrow->encode(real);
    storeBits(bits.value_or(0), target.bytes, to);
    return bits.has_value();
  }
  if (target.bytes == (target.family == Complex ? 16 : 8)) {
    std::memcpy(to, &real, sizeof real);
    return true;
  }
  auto rounded = static_cast<float>(value);
  std::memcpy(to, &rounded, sizeof rounded);
  return !std::isinf(rounded) || std::isinf(real);
}

int64_t Conversion::convert(std::byte *to, int64_t toStride,
                            const std::byte *from, int64_t fromStride,
                            int64_t count, bool bigEndian) const {
  for (int64_t i = 0; i < count; ++i, to += toStride, from += fromStride) {
    bool fits = source.family == Integer
                    ? store(load<int64_t>(from, bigEndian), to)
                    : store(load<double>(from, bigEndian), to);
    if (target.family == Complex)
      fits &= store(source.family == Complex ? load<double>(from + 8, bigEndian)
                                             : 0.0,
                    to + target.bytes / 2);
    if (!fits)
      return i;
  }
  return count;
}

void Conversion::failAt(const std::byte *first, int64_t offset,
                        const Shape &shape, const Strides &strides,
                        bool bigEndian) const {
  std::array<uint64_t, 2> parts{};
  for (int64_t i = 0; i < source.bytes / 8; ++i)
    parts[i] = load<uint64_t>(first + offset + 8 * i, bigEndian);
  std::string index;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    index += concat(axis > 0 ? ", " : "", offset / strides[axis] % shape[axis]);
  fail("expected ",
       target.family == Bool || target.family == Integer
           ? concat("a whole number from ", low, " to ", high, " for ")
           : "a number within the range of ",
       target.name, ", but ",
       shape.empty() ? "the value" : concat("element [", index, "]"), " is ",
       printElement(reinterpret_cast<std::byte *>(parts.data()), source));
}

void Conversion::convertArray(std::byte *to, const std::byte *from,
                              const Shape &shape) const {
  int64_t count = byteCount(shape, 1).value_or(0);
  int64_t done = convert(to, target.bytes, from, source.bytes, count, false);
  if (done < count)
    failAt(from, done * source.bytes, shape, rowMajor(shape, source.bytes),
           false);
}

void Conversion::check(const HostArray &array,
                       std::optional<int64_t> entries) const {
  // The entries are one run in row-major order, and many in Fortran's.
  int64_t all = byteCount(array.shape, source.bytes).value_or(0);
  int64_t run = entries ? array.strides.front() * *entries : all;
  int64_t period = entries ? array.strides.front() * array.shape.front() : all;
  Trail trail(array.file.get());
  std::array<std::byte, 16> unused;
  for (int64_t start = 0; start < all; start += period)
    for (int64_t at = start; at < start + run; at += Trail::stride) {
      trail.reach(array.data() + at);
      int64_t count = std::min(Trail::stride, start + run - at) / source.bytes;
      int64_t done = convert(unused.data(), 0, array.data() + at, source.bytes,
                             count, array.bigEndian);
      if (done < count)
        failAt(array.data(), at + done * source.bytes, array.shape,
               array.strides, array.bigEndian);
    }
  if (array.file)
    array.file->release(array.offset, array.offset + all);
}

} // namespace shoal::runtime
