#include "Ptx/Tokens.h"

#include "Ptx/Module.h"
#include "Support/Text.h"

#include <cctype>
#include <charconv>

namespace shoal::sim::ptx {

static bool isWordCharacter(unsigned char c) {
  return std::isalnum(c) || c == '_' || c == '$' || c == '%' || c == '.';
}

std::vector<Token> tokenize(std::string_view text) {
  std::vector<Token> tokens;
  int line = 1;
  while (!text.empty()) {
    auto through = [&](std::string_view end) {
      return std::min(text.find(end, 1), text.size()) + end.size();
    };
    size_t size = 1;
    if (text.starts_with("//")) {
      size = through("\n");
    } else if (text.starts_with("/*")) {
      size = through("*/");
    } else if (!std::isspace(static_cast<unsigned char>(text[0]))) {
      if (text[0] == '"')
        size = through("\"");
      else if (isWordCharacter(text[0]))
        size = std::ranges::find_if_not(text, isWordCharacter) - text.begin();
      tokens.push_back({text.substr(0, size), line});
    }
    line += std::ranges::count(text.substr(0, size), '\n');
    text.remove_prefix(std::min(size, text.size()));
  }
  tokens.push_back({"", line});
  return tokens;
}

std::string_view Cursor::next() {
  if (peek().empty())
    fail("the text ends too early");
  return token++->text;
}

bool Cursor::accept(std::string_view text) {
  if (peek() != text)
    return false;
  ++token;
  return true;
}

void Cursor::expect(std::string_view text) {
  if (!accept(text))
    fail(concat("expected '", text, "', but got '", peek(), "'"));
}

void Cursor::skipPast(std::string_view text) {
  while (!accept(text))
    next();
}

bool Cursor::skipAnnotation() {
  if (peek() == ".loc" || peek() == ".file") {
    for (int line = token->line; token->line == line && !peek().empty();)
      next();
  } else if (accept(".pragma")) {
    skipPast(";");
  } else if (accept(".section")) {
    skipPast("}");
  } else {
    return false;
  }
  return true;
}

bool Cursor::atNumber() const {
  return peek() == "-" || (!peek().empty() &&
                           std::isdigit(static_cast<unsigned char>(peek()[0])));
}

uint64_t Cursor::number() {
  bool negative = accept("-");
  std::string_view digits = peek();
  bool isHex = digits.starts_with("0x") || digits.starts_with("0f") ||
               digits.starts_with("0d");
  digits.remove_prefix(isHex ? 2 : 0);
  digits.remove_suffix(digits.ends_with('U'));
  uint64_t value = 0;
  auto [end, error] =
      std::from_chars(digits.begin(), digits.end(), value, isHex ? 16 : 10);
  if (error != std::errc() || end != digits.end())
    fail(concat("expected a number, but got '", peek(), "'"));
  next();
  return negative ? -value : value;
}

void Cursor::fail(const std::string &message) const {
  throw Error(concat("line ", token->line, ": ", message));
}

} // namespace shoal::sim::ptx
