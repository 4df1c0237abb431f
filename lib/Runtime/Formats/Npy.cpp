#include "Runtime/Formats/Npy.h"

#include "Runtime/Formats/Contents.h"
#include "shoal/Runtime/Error.h"

#include <algorithm>
#include <charconv>
#include <cstring>

namespace shoal::runtime {
namespace {

/// The Python dictionary at the head of a file.
struct Header {
  std::string descr;
  bool fortranOrder = false;
  Shape shape;
};

class HeaderParser {
public:
  explicit HeaderParser(std::string_view text) : rest(text) {}

  Header parse() {
    std::optional<std::string> descr;
    std::optional<bool> fortranOrder;
    std::optional<Shape> shape;
    expect("{");
    while (!take("}")) {
      std::string key = parseString();
      expect(":");
      if (key == "descr" && take("["))
        fail("expected an array of numbers, but found one of records");
      if (key == "descr")
        descr = parseString();
      else if (key == "fortran_order")
        fortranOrder = parseBool();
      else if (key == "shape")
        shape = parseShape();
      else
        damaged("'descr', 'fortran_order' or 'shape'");
      take(",");
    }
    if (!descr || !fortranOrder || !shape)
      damaged("'descr', 'fortran_order' and 'shape'");
    return {*descr, *fortranOrder, *shape};
  }

private:
  [[noreturn]] static void damaged(std::string_view expected) {
    fail("the header is damaged: expected ", expected);
  }

  bool take(std::string_view word) {
    rest.remove_prefix(std::min(rest.find_first_not_of(" \t\n"), rest.size()));
    if (!rest.starts_with(word))
      return false;
    rest.remove_prefix(word.size());
    return true;
  }

  void expect(std::string_view word) {
    if (!take(word))
      damaged(concat("'", word, "'"));
  }

  std::string parseString() {
    size_t end = take("'")    ? rest.find('\'')
                 : take("\"") ? rest.find('"')
                              : rest.npos;
    if (end > 64)
      damaged("a short string");
    std::string text(rest.substr(0, end));
    rest.remove_prefix(end + 1);
    return text;
  }

  bool parseBool() {
    if (take("True"))
      return true;
    expect("False");
    return false;
  }

  Shape parseShape() {
    Shape shape;
    expect("(");
    while (!take(")")) {
      int64_t &extent = shape.emplace_back();
      auto [end, error] = std::from_chars(rest.begin(), rest.end(), extent);
      if (error != std::errc() || extent < 0)
        damaged("a size from 0 to 2^63 in 'shape'");
      rest = {end, rest.end()};
      take("L"); // Python 2 marked long integers.
      take(",");
    }
    return shape;
  }

  std::string_view rest;
};

/// A `descr` without its byte order. Its digits are the element's bytes.
struct Code {
  std::string_view code, typeName;
};

} // namespace

/// `ml_dtypes` saves its types as void, but float8_e5m2 as "f1".
static constexpr Code codes[] = {
    {"b1", "i1"},           {"i1", "i8"},
    {"i2", "i16"},          {"i4", "i32"},
    {"i8", "i64"},          {"u1", "ui8"},
    {"u2", "ui16"},         {"u4", "ui32"},
    {"u8", "ui64"},         {"f2", "f16"},
    {"f4", "f32"},          {"f8", "f64"},
    {"c8", "complex<f32>"}, {"c16", "complex<f64>"},
    {"V1", "raw8"},         {"V2", "raw16"},
    {"f1", "f8E5M2"},
};

/// Returns the header's text, and leaves the elements in `bytes`.
static std::string_view takeHeader(std::string_view &bytes) {
  if (bytes.empty() || !npyMagic.starts_with(bytes.substr(0, npyMagic.size())))
    fail("expected a .npy file, but found ", describeContents(bytes));
  auto take = [&](size_t count) {
    if (bytes.size() < count)
      fail("the file is truncated: it ends within its header");
    std::string_view taken = bytes.substr(0, count);
    bytes.remove_prefix(count);
    return taken;
  };
  int version =
      static_cast<uint8_t>(take(npyMagic.size() + 2)[npyMagic.size()]);
  if (version < 1 || version > 3)
    fail("expected .npy version 1, 2 or 3, but found ", version);
  std::string_view field = take(version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, field.data(), field.size());
  return take(length);
}

HostArray parseNpy(const Excerpt &npy) {
  std::string_view bytes = npy.bytes;
  Header header = HeaderParser(takeHeader(bytes)).parse();
  std::string descr = header.descr;
  descr.erase(0, descr.find_first_not_of("<>|="));
  const Code *code = std::ranges::find(codes, descr, &Code::code);
  if (code == std::end(codes))
    fail(
        "expected booleans, or numbers of up to 64 bits, but found the dtype '",
        header.descr, "'");

  int64_t elementBytes = std::stoi(descr.substr(1));
  std::optional<int64_t> needed = byteCount(header.shape, elementBytes);
  if (!needed || *needed > std::ssize(bytes))
    fail("the file is truncated: expected ",
         needed ? std::to_string(*needed) : "more than 2^63",
         " bytes of elements for ", spellType(header.shape, code->typeName),
         ", but found ", bytes.size());

  HostArray array;
  array.typeName = code->typeName;
  array.shape = header.shape;
  array.strides = rowMajor(header.shape, elementBytes);
  if (header.fortranOrder) {
    array.strides =
        rowMajor({header.shape.rbegin(), header.shape.rend()}, elementBytes);
    std::ranges::reverse(array.strides);
  }
  array.bigEndian = header.descr.starts_with('>');
  array.file = npy.file;
  array.offset = Excerpt{npy.file, bytes}.offset();
  npy.release();
  return array;
}

HostArray readNpy(const std::string &path) {
  std::shared_ptr<const Mapping> file = mapInput(path, npyMagic);
  try {
    return parseNpy({file, file->text()});
  } catch (const Error &error) {
    fail("cannot read '", path, "': ", error.what());
  }
}

std::string npyHeader(const Shape &shape, const ElementType &type) {
  const Code *code = std::ranges::find_if(codes, [&](const Code &candidate) {
    return HostArray::serves(candidate.typeName, type);
  });
  bool ordered = type.bytes > 1 && !code->code.starts_with('V');
  std::string text =
      concat("{'descr': '", ordered ? '<' : '|', code->code,
             "', 'fortran_order': False, 'shape': ", spellShape(shape), ", }");

  // The elements start at a multiple of 64 bytes.
  char version = text.size() + 64 <= UINT16_MAX ? 1 : 2;
  size_t fieldBytes = version == 1 ? 2 : 4;
  std::string header = std::string(npyMagic) + version + '\0';
  text.append(63 - (header.size() + fieldBytes + text.size()) % 64, ' ');
  text += '\n';
  uint64_t length = text.size();
  return header.append(reinterpret_cast<char *>(&length), fieldBytes) + text;
}

} // namespace shoal::runtime
