// From an instruction's name to the function that runs it.

#ifndef SHOAL_TOOLS_SIM_PTX_DECODE_H
#define SHOAL_TOOLS_SIM_PTX_DECODE_H

#include "Ptx/Instruction.h"

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace shoal::sim::ptx {

/// The type called `name`, which has no dot.
std::optional<Type> parseType(std::string_view name);

/// A name such as `mul.lo.s32`. Decoders take the modifiers that they know, so
/// an unknown one is never ignored.
class Opcode {
public:
  explicit Opcode(std::string_view text);

  std::string_view head() const { return words.front(); }
  /// Removes a modifier, if it is there.
  bool take(std::string_view modifier);
  /// Removes the first of `modifiers` that is there, and gives its index or -1.
  int takeOneOf(std::initializer_list<std::string_view> modifiers);
  /// The head and the remaining modifiers, without types: `mul.lo`.
  std::string rest() const;

  std::vector<Type> types;

private:
  std::vector<std::string_view> words;
};

/// How to run an instruction, and how many slots its operands fill.
struct Rule {
  int operands;
  Handler run;
};

struct NamedRule {
  std::string_view name;
  Rule rule;
};

/// Null if there is no such rule.
const NamedRule *findRule(std::span<const NamedRule> rules,
                          std::string_view name);

// Each decoder may set fields of `in`, whose types are already set. `written`
// is the number of slots that the text gives.
std::optional<Rule> decodeInteger(Opcode &opcode, Instruction &in);
std::optional<Rule> decodeFloat(Opcode &opcode, Instruction &in);
std::optional<Rule> decodeConversion(Opcode &opcode, Instruction &in);
std::optional<Rule> decodeComparison(Opcode &opcode, Instruction &in);
std::optional<Rule> decodeMemory(Opcode &opcode, Instruction &in);
std::optional<Rule> decodeMove(Opcode &opcode, Instruction &in, int written);
std::optional<Rule> decodeSync(Opcode &opcode, Instruction &in, int written);

/// Tries the decoder that fits. Branches and calls are the parser's.
std::optional<Rule> decodeInstruction(std::string_view name, Instruction &in,
                                      int written);

} // namespace shoal::sim::ptx

#endif
