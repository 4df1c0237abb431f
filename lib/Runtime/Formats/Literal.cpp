#include "Runtime/Formats/Literal.h"

#include "Runtime/Array/ElementText.h"
#include "shoal/Runtime/Error.h"

#include <algorithm>

namespace shoal::runtime {
namespace {

class Parser {
public:
  Parser(std::string_view text, const ElementType &type)
      : rest(text), type(type) {}

  HostArray parse() {
    array.typeName = type.name;
    array.shape = parseValue(0);
    array.strides = rowMajor(array.shape, type.bytes);
    if (!atEnd())
      failAtRest("the end of the literal");
    return std::move(array);
  }

private:
  static constexpr int maxDepth = 256;
  static constexpr std::string_view spaces = " \t\r\n";

  bool atEnd() {
    rest.remove_prefix(std::min(rest.find_first_not_of(spaces), rest.size()));
    return rest.empty();
  }

  bool take(char mark) {
    if (atEnd() || rest.front() != mark)
      return false;
    rest.remove_prefix(1);
    return true;
  }

  [[noreturn]] void failAtRest(std::string_view expected) {
    fail("expected ", expected, ", but found ",
         atEnd() ? "the end" : concat("'", rest.substr(0, 20), "'"));
  }

  /// Appends the elements of a number or a list, and returns its shape.
  Shape parseValue(int depth) {
    if (!take('[')) {
      parseNumber();
      return {};
    }
    if (depth == maxDepth)
      fail("expected at most ", maxDepth, " levels of brackets");
    Shape shape;
    int64_t count = 0;
    for (; !take(']'); ++count) {
      Shape item = parseValue(depth + 1);
      if (count > 0 && item != shape)
        fail("expected the entries of a list to have one shape, but found ",
             spellShape(shape), " and ", spellShape(item));
      shape = std::move(item);
      if (!take(',') && !rest.starts_with(']'))
        failAtRest("',' or ']'");
    }
    shape.insert(shape.begin(), count);
    return shape;
  }

  void parseNumber() {
    std::string_view text = rest.substr(0, rest.find_first_of("[],"));
    text = text.substr(0, text.find_last_not_of(spaces) + 1);
    if (text.empty())
      failAtRest("a value");
    rest.remove_prefix(text.size());
    array.bytes.resize(array.bytes.size() + type.bytes);
    parseElement(std::string(text), type, &*(array.bytes.end() - type.bytes));
  }

  std::string_view rest;
  const ElementType &type;
  HostArray array;
};

class Printer {
public:
  Printer(std::ostream &out, const Shape &shape, const ElementType &type,
          const ElementFinder &find)
      : out(out), shape(shape), type(type), find(find),
        abridges(byteCount(shape, 1).value_or(INT64_MAX) > maxElements) {}

  /// Prints the part of the array at `index`, which may be shorter than the
  /// shape.
  void print() {
    size_t axis = index.size();
    if (axis == shape.size()) {
      out << printElement(find(index), type);
      ++printed;
      return;
    }
    std::string separator =
        axis + 1 == shape.size() ? ", " : ",\n" + std::string(axis + 1, ' ');
    out << '[';
    for (int64_t i = 0; i < shape[axis]; ++i) {
      out << (i > 0 ? separator : "");
      // Many short axes are too much even with all their middles left out.
      if (printed > 2 * maxElements) {
        out << "...";
        break;
      }
      if (abridges && i == edge && shape[axis] > 2 * edge) {
        out << "..." << separator;
        i = shape[axis] - edge;
      }
      index.push_back(i);
      print();
      index.pop_back();
    }
    out << ']';
  }

private:
  static constexpr int64_t maxElements = 1000, edge = 3;

  std::ostream &out;
  const Shape &shape;
  const ElementType &type;
  const ElementFinder &find;
  bool abridges;
  Shape index;
  int64_t printed = 0;
};

} // namespace

bool isLiteral(const std::string &text) {
  size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string::npos || text.ends_with(".npy") ||
      text.find('/') != std::string::npos)
    return false;
  if (text[first] == '[' || text[first] == '(')
    return true;
  // A scalar has nothing but digits, signs, exponents and these words.
  std::string rest = text;
  for (std::string_view word : {"true", "True", "false", "False", "nan", "inf"})
    for (size_t at = 0; (at = rest.find(word)) != std::string::npos;)
      rest.replace(at, word.size(), "0");
  return rest.find_first_not_of("0123456789+-.ej E") == std::string::npos &&
         rest.find_first_of("0123456789") != std::string::npos;
}

HostArray parseLiteral(const std::string &text, const ElementType &type) {
  return Parser(text, type).parse();
}

void printLiteral(std::ostream &out, const Shape &shape,
                  const ElementType &type, const ElementFinder &find) {
  if (byteCount(shape, 1) == 0)
    out << "[]";
  else
    Printer(out, shape, type, find).print();
}

} // namespace shoal::runtime
