#include "Runtime/Array/ElementText.h"

#include "Runtime/Array/NarrowFloat.h"
#include "shoal/Runtime/Error.h"

#include <charconv>
#include <cmath>
#include <cstring>

namespace shoal::runtime {

using enum ElementType::Family;

static const ElementType &partOf(const ElementType &complex) {
  return *findElementType(complex.bytes == 8 ? "f32" : "f64");
}

//===----------------------------------------------------------------------===//
// Parsing
//===----------------------------------------------------------------------===//

/// Returns the error of `from_chars`, which here must use all of `text` and
/// takes a plus sign.
template <typename T>
static std::errc parseNumber(std::string_view text, T &value) {
  if (text.starts_with('+') && !text.starts_with("+-"))
    text.remove_prefix(1);
  auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return end == text.end() ? error : std::errc::invalid_argument;
}

static bool parseBool(const std::string &text) {
  if (text == "true" || text == "True" || text == "1")
    return true;
  if (text == "false" || text == "False" || text == "0")
    return false;
  fail("expected true, false, 1 or 0, but found '", text, "'");
}

/// A signless integer may be given as signed or as unsigned.
static uint64_t parseBits(const std::string &text, const ElementType &type) {
  uint64_t high = UINT64_MAX >> (64 - 8 * type.bytes), bits = 0;
  int64_t low = type.isUnsigned() ? 0 : -static_cast<int64_t>(high / 2) - 1;
  int64_t value = 0;
  if (parseNumber(text, bits) == std::errc() && bits <= high)
    return bits;
  if (parseNumber(text, value) == std::errc() && value <= 0 && value >= low)
    return value;
  fail("expected a whole number from ", low, " to ", high, " for ", type.name,
       ", but found '", text, "'");
}

[[noreturn]] static void failRange(const std::string &text,
                                   const ElementType &type) {
  fail("expected a number within the range of ", type.name, ", but found '",
       text, "'");
}

template <typename T>
static T parseReal(const std::string &text, const ElementType &type) {
  T value = 0;
  std::errc error = parseNumber(text, value);
  if (error == std::errc::invalid_argument)
    fail("expected a number, but found '", text, "'");
  // `from_chars` does not tell too large from too small.
  if (error == std::errc::result_out_of_range) {
    double rounded = std::strtod(text.c_str(), nullptr);
    if (std::abs(rounded) > 1)
      failRange(text, type);
    value = static_cast<T>(rounded);
  }
  return value;
}

static void parseFloat(const std::string &text, const ElementType &type,
                       std::byte *element) {
  auto store = [&](auto value) { std::memcpy(element, &value, type.bytes); };
  if (const NarrowFloat *format = NarrowFloat::find(type.name)) {
    std::optional<uint16_t> bits =
        format->encode(parseReal<double>(text, type));
    if (!bits)
      failRange(text, type);
    store(*bits);
  } else if (type.bytes == sizeof(float)) {
    store(parseReal<float>(text, type));
  } else {
    store(parseReal<double>(text, type));
  }
}

/// Takes Python's forms: "1", "2j", "1+2j" and "(1+2j)".
static void parseComplex(std::string text, const ElementType &part,
                         std::byte *element) {
  if (text.starts_with('(') && text.ends_with(')'))
    text = text.substr(1, text.size() - 2);
  std::string real = text, imaginary = "0";
  if (text.ends_with('j')) {
    size_t sign = text.size() - 1;
    while (sign > 0 && ((text[sign] != '+' && text[sign] != '-') ||
                        text[sign - 1] == 'e' || text[sign - 1] == 'E'))
      --sign;
    real = sign > 0 ? text.substr(0, sign) : "0";
    imaginary = text.substr(sign, text.size() - 1 - sign);
  }
  parseFloat(real, part, element);
  parseFloat(imaginary, part, element + part.bytes);
}

void parseElement(const std::string &text, const ElementType &type,
                  std::byte *element) {
  switch (type.family) {
  case Bool:
    *element = static_cast<std::byte>(parseBool(text));
    return;
  case Integer: {
    uint64_t bits = parseBits(text, type);
    std::memcpy(element, &bits, type.bytes);
    return;
  }
  case Float:
    return parseFloat(text, type, element);
  case Complex:
    return parseComplex(text, partOf(type), element);
  }
}

//===----------------------------------------------------------------------===//
// Printing
//===----------------------------------------------------------------------===//

template <typename T>
static T load(const std::byte *element, const ElementType &type) {
  T value = 0;
  std::memcpy(&value, element, type.bytes);
  return value;
}

/// Prints the fewest digits that tell `value` from its neighbours.
template <typename T>
static std::string printReal(T value) {
  if (std::isnan(value))
    return "nan";
  bool plain = value == 0 || (std::abs(value) >= 1e-4 && std::abs(value) < 1e9);
  char text[64];
  auto style = plain ? std::chars_format::fixed : std::chars_format::scientific;
  return {text, std::to_chars(text, std::end(text), value, style).ptr};
}

static std::string printNarrow(uint16_t bits, const NarrowFloat &format) {
  double value = format.decode(bits);
  // A whole number is printed exactly: 1024, where 1020 would round to it.
  if (!std::isfinite(value) ||
      (value == std::trunc(value) && std::abs(value) < 1e9))
    return printReal(value);
  for (int digits = 1;; ++digits) {
    char text[64];
    char *end = std::to_chars(text, std::end(text), value,
                              std::chars_format::general, digits)
                    .ptr;
    double shorter = 0;
    std::from_chars(text, end, shorter);
    if (format.encode(shorter) == bits)
      return printReal(shorter);
  }
}

static std::string printFloat(const std::byte *element,
                              const ElementType &type) {
  if (const NarrowFloat *format = NarrowFloat::find(type.name))
    return printNarrow(load<uint16_t>(element, type), *format);
  return type.bytes == sizeof(float) ? printReal(load<float>(element, type))
                                     : printReal(load<double>(element, type));
}

std::string printElement(const std::byte *element, const ElementType &type) {
  if (type.family == Bool)
    return *element == std::byte{0} ? "false" : "true";
  if (type.isUnsigned())
    return std::to_string(load<uint64_t>(element, type));
  if (type.family == Integer) {
    int64_t unused = 64 - 8 * type.bytes;
    return std::to_string(load<int64_t>(element, type) << unused >> unused);
  }
  if (type.family == Float)
    return printFloat(element, type);
  const ElementType &part = partOf(type);
  std::string imaginary = printFloat(element + part.bytes, part);
  return printFloat(element, part) + (imaginary.starts_with('-') ? "" : "+") +
         imaginary + "j";
}

} // namespace shoal::runtime
