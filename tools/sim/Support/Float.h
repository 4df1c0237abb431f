// The floating-point formats of a GPU, held as bits and computed on as doubles.

#ifndef SHOAL_TOOLS_SIM_SUPPORT_FLOAT_H
#define SHOAL_TOOLS_SIM_SUPPORT_FLOAT_H

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace shoal::sim {

enum class Format { F16, BF16, F32, F64 };
enum class Rounding { Nearest, Zero, Down, Up };

constexpr int bitsOf(Format format) {
  return format == Format::F64 ? 64 : format == Format::F32 ? 32 : 16;
}

constexpr int fractionBitsOf(Format format) {
  constexpr int bits[] = {10, 7, 23, 52};
  return bits[static_cast<int>(format)];
}

constexpr uint64_t signBitOf(Format format) {
  return uint64_t{1} << (bitsOf(format) - 1);
}

/// Every bit of the exponent.
constexpr uint64_t infinityOf(Format format) {
  return signBitOf(format) - (uint64_t{1} << fractionBitsOf(format));
}

/// The value of the low bits of `bits`.
inline double decode(uint64_t bits, Format format) {
  if (format == Format::F32)
    return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (format == Format::F64)
    return std::bit_cast<double>(bits);
  if (format == Format::BF16)
    return std::bit_cast<float>(static_cast<uint32_t>(bits << 16));
  uint64_t magnitude = bits & 0x7fff;
  double value = magnitude > 0x7c00    ? NAN
                 : magnitude == 0x7c00 ? INFINITY
                 : magnitude < 0x400
                     ? 0x1p-24 * static_cast<int>(magnitude)
                     : 0x1p1008 * std::bit_cast<double>(magnitude << 42);
  return bits & 0x8000 ? -value : value;
}

/// Rounds `significand` times two to the `exponent`, once.
inline uint64_t encode(bool negative, uint64_t significand, int exponent,
                       Format format, Rounding rounding) {
  uint64_t sign = negative ? signBitOf(format) : 0;
  if (significand == 0)
    return sign;
  int fraction = fractionBitsOf(format);
  int least = 2 - (1 << (bitsOf(format) - fraction - 2));
  int zeros = std::countl_zero(significand);
  significand <<= zeros;
  exponent += 63 - zeros;

  int dropped = 63 - fraction + std::max(0, least - exponent);
  uint64_t kept = dropped < 64 ? significand >> dropped : 0;
  uint64_t rest = dropped <= 64 ? significand << (64 - dropped) : 1;
  bool nearest = rounding == Rounding::Nearest;
  bool away = rounding == (negative ? Rounding::Down : Rounding::Up);
  kept += nearest ? (rest | (kept & 1)) > uint64_t{1} << 63 : away && rest;
  // The leading bit of `kept` carries into the exponent.
  uint64_t bits =
      (static_cast<uint64_t>(std::max(0, exponent - least)) << fraction) + kept;
  return sign | std::min(bits, infinityOf(format) - !(nearest || away));
}

/// Rounds `value`. Below 64 bits every NaN becomes the GPU's one NaN.
inline uint64_t encode(double value, Format format,
                       Rounding rounding = Rounding::Nearest) {
  auto bits = std::bit_cast<uint64_t>(value);
  if (format == Format::F64)
    return bits;
  if (std::isnan(value))
    return signBitOf(format) - 1;
  if (format == Format::F32 && rounding == Rounding::Nearest)
    return std::bit_cast<uint32_t>(static_cast<float>(value));
  if (std::isinf(value))
    return (value < 0 ? signBitOf(format) : 0) | infinityOf(format);
  int biased = static_cast<int>(bits >> 52 & 0x7ff);
  uint64_t significand = (bits << 12 >> 12) | uint64_t{biased != 0} << 52;
  return encode(bits >> 63, significand, std::max(biased, 1) - 1075, format,
                rounding);
}

/// A GPU's minimum: it drops a NaN, and puts -0 below +0.
inline double minimumNumber(double a, double b) {
  return std::isnan(b) || a < b || (a == b && std::signbit(a)) ? a : b;
}

inline double maximumNumber(double a, double b) {
  return -minimumNumber(-a, -b);
}

} // namespace shoal::sim

#endif
