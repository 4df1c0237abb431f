// The state that instructions act on. A handler runs one instruction for all
// the active lanes of a warp.

#ifndef SHOAL_TOOLS_SIM_PTX_WARP_H
#define SHOAL_TOOLS_SIM_PTX_WARP_H

#include "Ptx/Memory.h"

namespace shoal::sim::ptx {

struct Warp {
  Memory &memory;
  /// The index of lane 0 in its block.
  unsigned firstThread;
  std::vector<uint64_t> slots;
  /// The lane that an error is about.
  unsigned lane = 0;

  uint64_t *operator[](Slot slot) { return &slots[size_t{slot} * warpSize]; }
};

template <typename Body>
void forEachLane(Mask lanes, Body body) {
  for (; lanes; lanes &= lanes - 1)
    body(static_cast<unsigned>(std::countr_zero(lanes)));
}

/// Replaces a subnormal number with a zero of its sign.
inline uint64_t flushToZero(uint64_t bits, Format format) {
  return bits & infinityOf(format) ? bits : bits & signBitOf(format);
}

/// The operands of an instruction in one lane.
struct Lane {
  const Instruction &in;
  uint64_t a, b, c, d;
  uint64_t &carry;

  /// An operand's value in the instruction's source type.
  __int128 integer(uint64_t bits) const {
    bits = in.source.extend(bits);
    if (in.source.kind == Type::Signed)
      return static_cast<int64_t>(bits);
    return bits;
  }
  double real(uint64_t bits) const {
    Format format = in.source.format;
    return decode(in.flush ? flushToZero(bits, format) : bits, format);
  }

  /// Applies the instruction's clamps, rounding and flush.
  uint64_t round(double value) const {
    if (in.saturate)
      value = value > 0 ? std::min(value, 1.0) : 0;
    if (in.relu && value <= 0)
      value = 0;
    uint64_t bits = encode(value, in.type.format, in.rounding);
    return in.flush ? flushToZero(bits, in.type.format) : bits;
  }
};

/// The handler that sets the first operand to a function of a `Lane`.
template <typename Function>
constexpr Handler lanewise(Function) {
  return [](const Instruction &in, Warp &warp, Mask lanes) {
    uint64_t *result = warp[in.slots[0]], *carry = warp[CarrySlot];
    const uint64_t *a = warp[in.slots[1]], *b = warp[in.slots[2]],
                   *c = warp[in.slots[3]], *d = warp[in.slots[4]];
    auto apply = [&](unsigned i, int shift) -> uint64_t {
      return Function()(Lane{in, a[i] >> shift, b[i] >> shift, c[i] >> shift,
                             d[i], carry[i]});
    };
    if (lanes == ~Mask{0} && !in.source.packed) {
      for (unsigned i = 0; i < warpSize; ++i)
        result[i] = apply(i, 0);
      return;
    }
    forEachLane(lanes, [&](unsigned i) {
      uint64_t low = apply(i, 0);
      result[i] = in.source.packed ? (low & 0xffff) | apply(i, 16) << 16 : low;
    });
  };
}

} // namespace shoal::sim::ptx

/// A handler whose result is an expression in `l`, a `Lane`.
#define SHOAL_LANEWISE(...) lanewise([](const Lane &l) { return __VA_ARGS__; })

#endif
