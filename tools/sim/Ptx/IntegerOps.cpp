// Integer, bit and predicate instructions.

#include "Ptx/Decode.h"
#include "Ptx/Warp.h"

namespace shoal::sim::ptx {
namespace {

uint64_t lowBits(uint64_t count) {
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

unsigned __int128 product(const Lane &l) {
  return static_cast<unsigned __int128>(l.integer(l.a)) * l.integer(l.b);
}

uint64_t highProduct(const Lane &l) { return product(l) >> l.in.type.bits; }

uint64_t product24(const Lane &l) {
  Type type{l.in.type.kind, 24};
  return type.extend(l.a) * type.extend(l.b);
}

/// The GPU's result for a zero divisor is unspecified, and is no fault.
uint64_t divide(const Lane &l, bool remainder) {
  __int128 a = l.integer(l.a), b = l.integer(l.b);
  if (b == 0)
    return ~uint64_t{0};
  if (a >= 0 && b > 0)
    return remainder ? uint64_t(a) % uint64_t(b) : uint64_t(a) / uint64_t(b);
  return remainder ? a % b : a / b;
}

uint64_t rectify(const Lane &l, __int128 value) {
  return l.in.relu && value < 0 ? 0 : value;
}

enum CarryMode { CarryIn = 1, CarryOut = 2 };

/// `a + sign * b`, with the carry or borrow that the instruction asks for.
uint64_t addWithCarry(const Lane &l, uint64_t a, uint64_t b, int sign) {
  __int128 addend = l.in.type.truncate(b);
  addend += l.in.mode & CarryIn ? l.carry & 1 : 0;
  __int128 sum = l.in.type.truncate(a) + sign * addend;
  if (l.in.mode & CarryOut)
    l.carry = sum >> l.in.type.bits != 0;
  return sum;
}

uint64_t extractField(const Lane &l) {
  uint64_t position = l.b & 0xff, length = l.c & 0xff;
  if (length == 0)
    return 0;
  Type field{l.in.type.kind, static_cast<int>(std::min<uint64_t>(length, 64))};
  return field.extend(l.integer(l.a) >> std::min<uint64_t>(position, 64));
}

uint64_t insertField(const Lane &l) {
  uint64_t position = l.c & 0xff;
  if (position >= 64)
    return l.b;
  uint64_t mask = lowBits(l.d & 0xff) << position;
  return (l.b & ~mask) | (l.a << position & mask);
}

uint64_t findBit(const Lane &l, bool asShift) {
  __int128 value = l.integer(l.a);
  int width = std::bit_width(static_cast<uint64_t>(value < 0 ? ~value : value));
  return width && asShift ? l.in.type.bits - width : width - 1;
}

uint64_t reverseBits(const Lane &l) {
  uint64_t result = 0;
  for (int bit = 0; bit < l.in.type.bits; ++bit)
    result = result << 1 | (l.a >> bit & 1);
  return result;
}

/// The 32 bits of `b` above those of `a`.
uint64_t joined(const Lane &l) { return l.b << 32 | uint32_t(l.a); }

uint64_t permuteBytes(const Lane &l) {
  uint64_t result = 0;
  for (int i = 0; i < 4; ++i) {
    uint64_t selector = l.c >> 4 * i;
    uint64_t byte = joined(l) >> 8 * (selector & 7) & 0xff;
    result |= (selector & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
  }
  return result;
}

unsigned atMost(uint64_t amount, unsigned limit) {
  return std::min(static_cast<unsigned>(amount), limit);
}

__int128 magnitude(__int128 value) { return value < 0 ? -value : value; }

constexpr NamedRule plainRules[] = {
    {"add", {3, SHOAL_LANEWISE(l.a + l.b)}},
    {"sub", {3, SHOAL_LANEWISE(l.a - l.b)}},
    {"neg", {2, SHOAL_LANEWISE(-l.a)}},
    {"abs", {2, SHOAL_LANEWISE(magnitude(l.integer(l.a)))}},
    {"mul.lo", {3, SHOAL_LANEWISE(l.a * l.b)}},
    {"mul.hi", {3, SHOAL_LANEWISE(highProduct(l))}},
    {"mul.wide", {3, SHOAL_LANEWISE(product(l))}},
    {"mul24.lo", {3, SHOAL_LANEWISE(product24(l))}},
    {"mad.lo", {4, SHOAL_LANEWISE(l.a * l.b + l.c)}},
    {"mad.hi", {4, SHOAL_LANEWISE(highProduct(l) + l.c)}},
    {"mad.wide", {4, SHOAL_LANEWISE(product(l) + l.c)}},
    {"sad",
     {4, SHOAL_LANEWISE(magnitude(l.integer(l.a) - l.integer(l.b)) + l.c)}},
    {"div", {3, SHOAL_LANEWISE(divide(l, false))}},
    {"rem", {3, SHOAL_LANEWISE(divide(l, true))}},
    {"min",
     {3, SHOAL_LANEWISE(rectify(l, std::min(l.integer(l.a), l.integer(l.b))))}},
    {"max",
     {3, SHOAL_LANEWISE(rectify(l, std::max(l.integer(l.a), l.integer(l.b))))}},
    {"and", {3, SHOAL_LANEWISE(l.a & l.b)}},
    {"or", {3, SHOAL_LANEWISE(l.a | l.b)}},
    {"xor", {3, SHOAL_LANEWISE(l.a ^ l.b)}},
    {"not", {2, SHOAL_LANEWISE(~l.a)}},
    {"shl", {3, SHOAL_LANEWISE(uint32_t(l.b) < 64 ? l.a << uint32_t(l.b) : 0)}},
    {"shr", {3, SHOAL_LANEWISE(l.integer(l.a) >> atMost(l.b, 64))}},
    {"shf.l.wrap", {4, SHOAL_LANEWISE(joined(l) << (l.c & 31) >> 32)}},
    {"shf.r.wrap", {4, SHOAL_LANEWISE(joined(l) >> (l.c & 31))}},
    {"shf.l.clamp", {4, SHOAL_LANEWISE(joined(l) << atMost(l.c, 32) >> 32)}},
    {"shf.r.clamp", {4, SHOAL_LANEWISE(joined(l) >> atMost(l.c, 32))}},
    {"popc", {2, SHOAL_LANEWISE(std::popcount(l.in.type.truncate(l.a)))}},
    {"clz",
     {2, SHOAL_LANEWISE(l.in.type.bits -
                        std::bit_width(l.in.type.truncate(l.a)))}},
    {"brev", {2, SHOAL_LANEWISE(reverseBits(l))}},
    {"bfind", {2, SHOAL_LANEWISE(findBit(l, false))}},
    {"bfind.shiftamt", {2, SHOAL_LANEWISE(findBit(l, true))}},
    {"bfe", {4, SHOAL_LANEWISE(extractField(l))}},
    {"bfi", {5, SHOAL_LANEWISE(insertField(l))}},
    {"prmt", {4, SHOAL_LANEWISE(permuteBytes(l))}},
};

constexpr NamedRule carryRules[] = {
    {"add", {3, SHOAL_LANEWISE(addWithCarry(l, l.a, l.b, 1))}},
    {"sub", {3, SHOAL_LANEWISE(addWithCarry(l, l.a, l.b, -1))}},
    {"mad.lo", {4, SHOAL_LANEWISE(addWithCarry(l, l.a *l.b, l.c, 1))}},
    {"mad.hi", {4, SHOAL_LANEWISE(addWithCarry(l, highProduct(l), l.c, 1))}},
};

} // namespace

std::optional<Rule> decodeInteger(Opcode &opcode, Instruction &in) {
  std::string_view head = opcode.head();
  in.relu = (head == "min" || head == "max") && opcode.take("relu");
  in.mode = opcode.take("cc") ? CarryOut : 0;
  std::string name = opcode.rest();
  if (head == "addc" || head == "subc" || head == "madc") {
    in.mode |= CarryIn;
    name.erase(3, 1);
  }
  const NamedRule *found =
      in.mode ? findRule(carryRules, name) : findRule(plainRules, name);
  return found ? std::optional(found->rule) : std::nullopt;
}

} // namespace shoal::sim::ptx
