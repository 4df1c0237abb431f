#ifndef SHOAL_TOOLS_SIM_PTX_TOKENS_H
#define SHOAL_TOOLS_SIM_PTX_TOKENS_H

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace shoal::sim::ptx {

/// A word with its dots, such as `ld.global.f32`, a string, or one mark.
struct Token {
  std::string_view text;
  int line;
};

/// The last token is empty.
std::vector<Token> tokenize(std::string_view text);

/// A position among tokens. What it does not find, it throws as an `Error`.
class Cursor {
public:
  explicit Cursor(const Token *token) : token(token) {}

  const Token *position() const { return token; }
  std::string_view peek() const { return token->text; }
  std::string_view next();
  bool accept(std::string_view text);
  void expect(std::string_view text);
  /// Moves past the next `text`.
  void skipPast(std::string_view text);
  /// Moves past a directive that holds only debugging information or a hint.
  bool skipAnnotation();
  bool atNumber() const;
  /// The bits of an integer, `0f` or `0d` literal.
  uint64_t number();
  [[noreturn]] void fail(const std::string &message) const;

private:
  const Token *token;
};

} // namespace shoal::sim::ptx

#endif
