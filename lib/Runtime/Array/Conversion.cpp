#include "Runtime/Array/Conversion.h"

#include "Runtime/Array/ElementText.h"
#include "shoal/Runtime/Error.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

namespace shoal::runtime {

using enum ElementType::Family;

Conversion::Conversion(const ElementType &source, const ElementType &target)
    : source(source), target(target), narrow(NarrowFloat::find(target.name)) {
  if (target.family != Integer)
    return;
  high = UINT64_MAX >> (64 - 8 * target.bytes + !target.isUnsigned());
  low = target.isUnsigned() ? 0 : -static_cast<int64_t>(high) - 1;
}

std::optional<Conversion> Conversion::find(std::string_view from,
                                           const ElementType &to) {
  bool converts = from == "f64" || from == "i64" ||
                  (from == "complex<f64>" && to.family == Complex);
  if (!converts || HostArray::serves(from, to))
    return std::nullopt;
  return Conversion(*findElementType(from), to);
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

template <typename Number>
int64_t Conversion::convertReals(std::byte *to, int64_t toStride,
                                 const std::byte *from, int64_t fromStride,
                                 int64_t count, bool bigEndian) const {
  // `store` returns whether the value fits.
  auto forEach = [=](auto store) {
    int64_t i = 0;
    while (i < count && store(load<Number>(from + i * fromStride, bigEndian),
                              to + i * toStride))
      ++i;
    return i;
  };
  int64_t bytes = target.family == Complex ? target.bytes / 2 : target.bytes;
  if (target.family == Bool || target.family == Integer)
    // As a double, the largest 64-bit integer is rounded up to the bound.
    return forEach(
        [bytes, least = static_cast<double>(low),
         bound = static_cast<double>(high) + 1](Number value, std::byte *at) {
          auto real = static_cast<double>(value);
          bool inRange = real >= least && real < bound;
          if (!inRange)
            return false;
          // All doubles beyond the signed range are whole.
          if (real >= 0x1p63) {
            storeBits(static_cast<uint64_t>(value), bytes, at);
            return true;
          }
          auto whole = static_cast<int64_t>(value);
          storeBits(whole, bytes, at);
          return static_cast<Number>(whole) == value;
        });
  if (narrow)
    return forEach([&](Number value, std::byte *at) {
      std::optional<uint16_t> bits = narrow->encode(static_cast<double>(value));
      storeBits(bits.value_or(0), bytes, at);
      return bits.has_value();
    });
  if (bytes == sizeof(double))
    return forEach([](Number value, std::byte *at) {
      storeBits(std::bit_cast<uint64_t>(static_cast<double>(value)), 8, at);
      return true;
    });
  return forEach([](Number value, std::byte *at) {
    auto rounded = static_cast<float>(value);
    storeBits(std::bit_cast<uint32_t>(rounded), 4, at);
    return !std::isinf(rounded) || std::isinf(static_cast<double>(value));
  });
}

int64_t Conversion::convert(std::byte *to, int64_t toStride,
                            const std::byte *from, int64_t fromStride,
                            int64_t count, bool bigEndian) const {
  count = source.family == Integer
              ? convertReals<int64_t>(to, toStride, from, fromStride, count,
                                      bigEndian)
              : convertReals<double>(to, toStride, from, fromStride, count,
                                     bigEndian);
  if (target.family != Complex || count == 0)
    return count;
  static constexpr std::array<std::byte, 8> zero{};
  bool hasPart = source.family == Complex;
  return convertReals<double>(to + target.bytes / 2, toStride,
                              hasPart ? from + 8 : zero.data(),
                              hasPart ? fromStride : 0, count, bigEndian);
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
