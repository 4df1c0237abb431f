// Conversions, comparisons and moves: the instructions that take any type.

#include "Ptx/Decode.h"
#include "Ptx/Warp.h"

namespace shoal::sim::ptx {
namespace {

uint64_t clampTo(Type type, __int128 value) {
  __int128 limit = __int128{1} << (type.bits - (type.kind == Type::Signed));
  return std::clamp<__int128>(value, type.kind == Type::Signed ? -limit : 0,
                              limit - 1);
}

/// An operand of a conversion, where `.ftz` concerns only f32.
double realSource(const Lane &l, uint64_t bits) {
  Format format = l.in.source.format;
  return format == Format::F32 ? l.real(bits) : decode(bits, format);
}

uint64_t realResult(const Lane &l, double value) {
  if (!l.in.flush || l.in.type.format == Format::F32)
    return l.round(value);
  Instruction unflushed = l.in;
  unflushed.flush = false;
  return Lane{unflushed, 0, 0, 0, 0, l.carry}.round(value);
}

double integral(const Lane &l) {
  double value = realSource(l, l.a);
  switch (l.in.rounding) {
  case Rounding::Nearest:
    return std::nearbyint(value);
  case Rounding::Zero:
    return std::trunc(value);
  case Rounding::Down:
    return std::floor(value);
  case Rounding::Up:
    break;
  }
  return std::ceil(value);
}

uint64_t floatToInteger(const Lane &l) {
  double value = integral(l);
  Type type = l.in.type;
  if (!std::isnan(value))
    return clampTo(type, __int128(std::clamp(value, -0x1p64, 0x1p64)));
  bool isWide = type.bits == 64 || l.in.source.bits == 64;
  return isWide ? type.extend(uint64_t{1} << (type.bits - 1)) : 0;
}

uint64_t integerToFloat(const Lane &l) {
  __int128 value = l.integer(l.a);
  if (l.in.saturate)
    return l.round(value > 0);
  return encode(value < 0, value < 0 ? -value : value, 0, l.in.type.format,
                l.in.rounding);
}

/// How two values compare. The mode of a comparison is the set that it accepts.
enum Relation { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };

template <typename T>
bool satisfies(const Instruction &in, T a, T b) {
  return in.mode & (a < b    ? Less
                    : a == b ? Equal
                    : a > b  ? Greater
                             : Unordered);
}

void comparePairs(const Instruction &in, Warp &warp, Mask lanes) {
  forEachLane(lanes, [&](unsigned i) {
    Lane l{in, warp[in.slots[2]][i], warp[in.slots[3]][i], 0,
           0,  warp[CarrySlot][i]};
    for (int half : {0, 1})
      warp[in.slots[half]][i] =
          satisfies(in, l.real(l.a >> 16 * half), l.real(l.b >> 16 * half));
  });
}

bool isInClass(const Lane &l) {
  double value = l.real(l.a);
  bool finite = std::isfinite(value);
  bool subnormal = value != 0 && !(l.a & infinityOf(l.in.type.format));
  return std::array{finite,
                    std::isinf(value),
                    !std::isnan(value),
                    std::isnan(value),
                    finite && !subnormal,
                    subnormal}[l.in.mode];
}

void pack(const Instruction &in, Warp &warp, Mask lanes) {
  Type part{Type::Unsigned, in.type.bits / in.count};
  forEachLane(lanes, [&](unsigned i) {
    uint64_t whole = 0;
    for (int k = 0; k < in.count; ++k)
      whole |= part.truncate(warp[in.slots[k + 1]][i]) << k * part.bits;
    warp[in.slots[0]][i] = whole;
  });
}

void unpack(const Instruction &in, Warp &warp, Mask lanes) {
  int bits = in.type.bits / in.count;
  forEachLane(lanes, [&](unsigned i) {
    uint64_t whole = warp[in.slots[in.count]][i];
    for (int k = 0; k < in.count; ++k)
      warp[in.slots[k]][i] = whole >> k * bits;
  });
}

} // namespace

std::optional<Rule> decodeConversion(Opcode &opcode, Instruction &in) {
  int rounding =
      opcode.takeOneOf({"rn", "rz", "rm", "rp", "rni", "rzi", "rmi", "rpi"});
  in.rounding = static_cast<Rounding>(std::max(0, rounding) % 4);
  in.flush = opcode.take("ftz");
  in.saturate = opcode.take("sat");
  in.relu = opcode.take("relu");
  if (opcode.rest() != "cvt" || in.source.packed)
    return std::nullopt;

  bool toFloat = in.type.kind == Type::Float;
  if (in.source.kind != Type::Float) {
    if (toFloat)
      return Rule{2, SHOAL_LANEWISE(integerToFloat(l))};
    if (in.saturate)
      return Rule{2, SHOAL_LANEWISE(clampTo(l.in.type, l.integer(l.a)))};
    return Rule{2, SHOAL_LANEWISE(l.in.type.extend(l.in.source.extend(l.a)))};
  }
  if (!toFloat)
    return Rule{2, SHOAL_LANEWISE(floatToInteger(l))};
  if (in.type.packed)
    return Rule{3, SHOAL_LANEWISE(realResult(l, realSource(l, l.a)) << 16 |
                                  realResult(l, realSource(l, l.b)))};
  if (rounding >= 4)
    return Rule{2, SHOAL_LANEWISE(realResult(l, integral(l)))};
  return Rule{2, SHOAL_LANEWISE(realResult(l, realSource(l, l.a)))};
}

std::optional<Rule> decodeComparison(Opcode &opcode, Instruction &in) {
  if (opcode.head() == "testp") {
    in.mode = opcode.takeOneOf(
        {"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
    if (in.mode < 0 || opcode.rest() != "testp")
      return std::nullopt;
    return Rule{2, SHOAL_LANEWISE(isInClass(l))};
  }
  // In this order, a name's position is its set of relations.
  in.mode =
      1 + opcode.takeOneOf({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan",
                            "ltu", "equ", "leu", "gtu", "neu", "geu"});
  in.flush = opcode.take("ftz");
  if (in.mode == 0 || opcode.rest() != "setp")
    return std::nullopt;
  if (in.type.packed)
    return Rule{4, comparePairs};
  if (in.type.kind == Type::Float)
    return Rule{3, SHOAL_LANEWISE(satisfies(l.in, l.real(l.a), l.real(l.b)))};
  return Rule{3,
              SHOAL_LANEWISE(satisfies(l.in, l.integer(l.a), l.integer(l.b)))};
}

std::optional<Rule> decodeMove(Opcode &opcode, Instruction &in, int written) {
  if (opcode.rest() == "selp")
    return Rule{4, SHOAL_LANEWISE(l.c & 1 ? l.a : l.b)};
  if (opcode.rest() != "mov")
    return std::nullopt;
  if (written != 3 && written != 5)
    return Rule{2, SHOAL_LANEWISE(l.a)};
  // So far `count` is the length of the first operand.
  Handler run = in.count > 1 ? unpack : pack;
  in.count = written - 1;
  return Rule{written, run};
}

} // namespace shoal::sim::ptx
