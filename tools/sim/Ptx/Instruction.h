// The decoded form of an instruction.

#ifndef SHOAL_TOOLS_SIM_PTX_INSTRUCTION_H
#define SHOAL_TOOLS_SIM_PTX_INSTRUCTION_H

#include "Support/Float.h"

#include <array>

namespace shoal::sim::ptx {

/// Registers, literals and addresses of variables are all slots: 64 bits for
/// each lane. Bits above an instruction's type are arbitrary.
using Slot = uint32_t;
enum : Slot {
  /// Stands for an absent operand, and takes discarded results.
  SinkSlot,
  CarrySlot,
  LaneSlot,
  /// Three slots each: x, y and z.
  ThreadSlot,
  BlockSlot = ThreadSlot + 3,
  BlockSizeSlot = BlockSlot + 3,
  GridSizeSlot = BlockSizeSlot + 3,
  FirstFreeSlot = GridSizeSlot + 3,
};

constexpr unsigned warpSize = 32;
/// One bit for each lane of a warp.
using Mask = uint32_t;

struct Type {
  enum Kind { Unsigned, Signed, Float } kind = Unsigned;
  int bits = 0;
  Format format = Format::F32;
  /// Two 16-bit values side by side.
  bool packed = false;

  uint64_t truncate(uint64_t value) const {
    return value << (64 - bits) >> (64 - bits);
  }
  /// Extends the low bits of `value`, with their sign if the type has one.
  uint64_t extend(uint64_t value) const {
    if (kind != Signed)
      return truncate(value);
    return static_cast<int64_t>(value << (64 - bits)) >> (64 - bits);
  }
};

/// `Parameter` is a kernel's; those of functions are kept in local memory.
enum class Space { Generic, Global, Shared, Local, Parameter };

enum class Flow { Next, Branch, BranchTable, Barrier, WarpSync, Exit, Trap };

struct Instruction;
struct Warp;
using Handler = void (*)(const Instruction &, Warp &, Mask);

struct Instruction {
  Handler run = nullptr;
  Flow flow = Flow::Next;
  Slot guard = SinkSlot;
  bool guardIsNegated = false;
  /// The operands in the order written, without an address.
  std::array<Slot, 6> slots{};
  /// `source` is the second type of a conversion.
  Type type, source;
  Rounding rounding = Rounding::Nearest;
  bool flush = false, saturate = false, relu = false, nonCoherent = false;
  /// The elements of a vector, or the entries of a branch table.
  int count = 1;
  /// Tells apart the instructions that share a handler.
  int mode = 0;
  Space space = Space::Generic;
  /// An address; `base` is also the mask of lanes that a `WarpSync` awaits.
  Slot base = SinkSlot;
  int64_t offset = 0;
  uint32_t target = 0;
  int line = 0;
};

} // namespace shoal::sim::ptx

#endif
