#include "Csv.h"

#include <csv.h>
#include <locale>
#include <sstream>

namespace shoal::runtime {
namespace {

struct Splitter {
  std::vector<CsvRow> rows;
  std::vector<std::string> cells;
  int64_t line = 1, start = 1;

  static void endCell(void *text, size_t size, void *self) {
    static_cast<Splitter *>(self)->cells.emplace_back(
        std::string_view(static_cast<char *>(text), size));
  }
  static void endRow(int, void *self) {
    Splitter &splitter = *static_cast<Splitter *>(self);
    if (!splitter.cells.empty())
      splitter.rows.push_back({splitter.start, std::move(splitter.cells)});
    splitter.cells.clear();
    splitter.start = splitter.line + 1;
  }
};

struct Marks : std::numpunct<char> {
  explicit Marks(char decimal) : decimal(decimal) {}

  char do_decimal_point() const override { return decimal; }
  char do_thousands_sep() const override { return decimal == '.' ? ',' : '.'; }
  std::string do_grouping() const override { return "\3"; }

  char decimal;
};

} // namespace

std::vector<CsvRow> splitCsv(std::string_view text, char separator) {
  csv_parser parser;
  csv_init(&parser, CSV_REPALL_NL);
  csv_set_delim(&parser, separator);
  Splitter splitter;
  // The parser does not count lines, so it is given one at a time.
  for (size_t size = 0; !text.empty(); text.remove_prefix(size)) {
    size = std::min(text.find_first_of("\r\n"), text.size() - 1) + 1;
    size += text.substr(size - 1).starts_with("\r\n");
    csv_parse(&parser, text.data(), size, Splitter::endCell, Splitter::endRow,
              &splitter);
    ++splitter.line;
  }
  csv_set_opts(&parser, CSV_STRICT | CSV_STRICT_FINI);
  if (csv_fini(&parser, Splitter::endCell, Splitter::endRow, &splitter) != 0)
    splitter.rows.push_back({splitter.start, {}, /*isOpen=*/true});
  csv_free(&parser);
  return std::move(splitter.rows);
}

std::optional<double> parseCell(std::string cell, char decimalMark) {
  static const std::locale point(std::locale::classic(), new Marks('.')),
      comma(std::locale::classic(), new Marks(','));
  if (cell.size() > 100)
    return std::nullopt;
  char thousands = decimalMark == '.' ? ',' : '.';
  for (std::string_view gap : {" ", "'", "\u00a0", "\u202f", "\u2019"})
    for (size_t at = 0; (at = cell.find(gap)) != cell.npos;)
      cell.replace(at, gap.size(), 1, thousands);
  std::istringstream stream(cell);
  stream.imbue(decimalMark == '.' ? point : comma);
  double value = 0;
  if (!(stream >> value) || !stream.eof() ||
      cell.starts_with(std::string{'0', thousands}))
    return std::nullopt;
  return value;
}

} // namespace shoal::runtime
