#include "Runtime/Array/NarrowFloat.h"
#include "Runtime/Array/Source.h"
#include "Runtime/Array/SplitMix.h"

#include <array>
#include <cstring>

namespace shoal::runtime {

/// Maps all values of `bits` evenly onto [-1, 1].
static double toUnit(uint64_t bits) {
  return static_cast<double>(static_cast<int64_t>(bits)) * 0x1p-63;
}
static float toUnit(uint32_t bits) {
  return static_cast<float>(static_cast<int32_t>(bits)) * 0x1p-31F;
}

/// `make` turns 64 random bits into an element.
template <typename Make>
static void fill(std::byte *part, Row row, uint64_t key, const Make &make) {
  for (int64_t i = 0; i < row.count; ++i) {
    auto element = make(draw(key, row.whole + i * row.wholeStride));
    std::memcpy(part + row.local + i * row.localStride, &element,
                sizeof element);
  }
}

Source makeRandomSource(uint64_t seed, const PieceMap &map) {
  const ElementType &type = *map.layout.type;
  auto from = [&](auto make) -> Source {
    return [&map, make, seed](int64_t replica, int64_t step, std::byte *part) {
      uint64_t key = draw(draw(0, seed), step);
      map[replica].rows.forEach([&](Row row) { fill(part, row, key, make); });
    };
  };
  auto digits = [&]<typename T>(T) {
    return from([](uint64_t bits) { return T((bits >> 32) * 10 >> 32); });
  };
  // Rounding is slow, so a narrow float is one of 256 that were made before.
  auto narrow = [&]<typename T>(T, const NarrowFloat &format) {
    std::array<T, 256> values;
    for (uint64_t i = 0; i < values.size(); ++i)
      values[i] = format.encode(toUnit((2 * i + 1) << 55)).value_or(0);
    return from([values](uint64_t bits) { return values[bits >> 56]; });
  };

  if (const NarrowFloat *format = NarrowFloat::find(type.name))
    return type.bytes == 1 ? narrow(uint8_t(), *format)
                           : narrow(uint16_t(), *format);
  if (type.name == "i1")
    return from([](uint64_t bits) { return bits >> 63 != 0; });
  if (type.name == "f32")
    return from([](uint64_t bits) { return toUnit(uint32_t(bits)); });
  if (type.name == "f64")
    return from([](uint64_t bits) { return toUnit(bits); });
  if (type.name == "complex<f32>")
    return from([](uint64_t bits) {
      return std::array{toUnit(uint32_t(bits)), toUnit(uint32_t(bits >> 32))};
    });
  if (type.name == "complex<f64>")
    return from([](uint64_t bits) {
      return std::array{toUnit(bits), toUnit(draw(bits, 0))};
    });
  return type.bytes == 1   ? digits(int8_t())
         : type.bytes == 2 ? digits(int16_t())
         : type.bytes == 4 ? digits(int32_t())
                           : digits(int64_t());
}

} // namespace shoal::runtime
