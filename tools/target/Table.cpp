/// \file
/// A table of timings, as a spreadsheet in any locale saves it.

#include "Csv.h"
#include "TimingFiles.h"
#include "shoal/Runtime/Error.h"

#include <algorithm>
#include <array>
#include <cctype>

namespace shoal::runtime {
namespace {

constexpr std::array<std::string_view, 4> names = {"op", "gpus", "bytes",
                                                   "microseconds"};
enum Column { Op, Gpus, Bytes, Us };

/// A row's cells in the order of `names`.
struct Record {
  int64_t line;
  std::array<std::string, names.size()> cells;
};

std::string quote(std::string_view cell) {
  return concat("'", cell.substr(0, 40), "'");
}

int64_t countNames(const CsvRow &row) {
  return std::ranges::count_if(names, [&](std::string_view name) {
    return std::ranges::count(row.cells, name, lettersOf) > 0;
  });
}

class Heading {
public:
  explicit Heading(const CsvRow &row) : width(row.cells.size()) {
    for (size_t i = 0; i < names.size(); ++i) {
      if (auto count = std::ranges::count(row.cells, names[i], lettersOf);
          count != 1)
        fail(row.line, ": expected one column called ", names[i], ", but got ",
             count);
      places[i] =
          std::ranges::find(row.cells, names[i], lettersOf) - row.cells.begin();
    }
  }

  Record pick(const CsvRow &row) const {
    const std::vector<std::string> &cells = row.cells;
    size_t needed = std::ranges::max(places) + 1, used = cells.size();
    // After a column for notes, an empty cell may have been pushed out.
    while (needed == width && used > width && cells[used - 1].empty())
      --used;
    if (used < needed || used > width)
      fail(row.line, ": expected ", width, " columns, but got ", used,
           used > width ? "; a cell that holds the separator, such as a number "
                          "with a comma, needs quotes"
                        : "");
    Record record{row.line, {}};
    for (size_t i = 0; i < names.size(); ++i)
      record.cells[i] = cells[places[i]];
    return record;
  }

private:
  size_t width;
  std::array<size_t, names.size()> places;
};

/// Whether it is empty, a comment, or one cell of text, such as a footnote.
bool holdsNoTiming(const CsvRow &row) {
  auto isFilled = [](const std::string &cell) { return !cell.empty(); };
  auto first = std::ranges::find_if(row.cells, isFilled);
  if (first == row.cells.end())
    return true;
  // A spreadsheet's errors, such as #DIV/0!, are in capitals.
  if (first->starts_with('#') &&
      !std::isupper(static_cast<unsigned char>((*first)[1])) &&
      !lettersOf(*first).empty())
    return true;
  return std::ranges::count_if(row.cells, isFilled) == 1 && !findKind(*first) &&
         !parseCell(*first, '.');
}

/// Skips what stands above the first heading. Tables that were joined may each
/// have their own.
std::vector<Record> pickRecords(const std::vector<CsvRow> &rows) {
  std::optional<Heading> heading;
  std::vector<Record> records;
  for (const CsvRow &row : rows) {
    if (heading && row.isOpen)
      fail(row.line, ": expected a closing quote, but got the end of the file");
    if (countNames(row) >= std::ssize(names) - 1)
      heading.emplace(row);
    else if (heading && !holdsNoTiming(row))
      records.push_back(heading->pick(row));
  }
  return records;
}

Timing readRecord(const Record &record, char decimalMark) {
  const auto &[op, gpus, bytes, us] = record.cells;
  std::optional<CallKind> kind = findKind(op);
  if (!kind)
    fail("expected a call such as all_reduce, but got ", quote(op));
  return {*kind, expectGroupSize(parseCell(gpus, decimalMark), gpus), 1,
          expectBytes(parseCell(bytes, decimalMark), bytes),
          expectUs(parseCell(us, decimalMark), us)};
}

/// The records up to the first that has an error with one decimal mark.
struct Reading {
  Reading(const std::vector<Record> &records, char decimalMark) {
    try {
      for (const Record &record : records)
        timings.push_back(readRecord(record, decimalMark));
    } catch (const Error &found) {
      error = found.what();
    }
  }

  std::vector<Timing> timings;
  std::string error;
};

/// Chooses between two readings without errors. Cells such as 1.234 differ in
/// them, and are clear only with the decimal mark that goes with the separator.
char chooseDecimalMark(const std::vector<Record> &records, char separator) {
  char usual = separator == ';' ? ',' : '.';
  for (const Record &record : records)
    for (Column column : {Gpus, Bytes, Us}) {
      const std::string &cell = record.cells[column];
      std::optional<double> point = parseCell(cell, '.'),
                            comma = parseCell(cell, ',');
      if (point != comma &&
          (separator == '\t' || cell.find(usual) == cell.npos))
        fail(record.line, ": expected a number with one meaning, but ",
             quote(cell), " may be ", point.value_or(0), " or ",
             comma.value_or(0),
             "; save the column with two or four decimals, or without "
             "separators for thousands");
    }
  return usual;
}

std::vector<Timing> readRecords(const std::vector<Record> &records,
                                char separator) {
  Reading point(records, '.'), comma(records, ',');
  if (point.error.empty() && comma.error.empty())
    return (chooseDecimalMark(records, separator) == '.' ? point : comma)
        .timings;
  bool hasCommas = comma.timings.size() > point.timings.size();
  const Reading &best = hasCommas ? comma : point,
                &other = hasCommas ? point : comma;
  if (best.error.empty())
    return best.timings;
  const Record &bad = records[best.timings.size()];
  if (Reading({bad}, hasCommas ? '.' : ',').error.empty())
    fail(bad.line, ": expected a decimal ", hasCommas ? "comma" : "point",
         ", as on line ", records[other.timings.size()].line, ", but got a ",
         hasCommas ? "point" : "comma");
  fail(bad.line, ": ", best.error);
}

} // namespace

std::vector<Timing> readTable(std::string_view text) {
  for (char separator : {',', ';', '\t'})
    if (std::vector<Record> records = pickRecords(splitCsv(text, separator));
        !records.empty())
      return readRecords(records, separator);
  return {};
}

} // namespace shoal::runtime
