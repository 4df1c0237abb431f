/// \file
/// The rows of a CSV file, and the numbers in its cells.

#ifndef SHOAL_TOOLS_TARGET_CSV_H
#define SHOAL_TOOLS_TARGET_CSV_H

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace shoal::runtime {

struct CsvRow {
  /// Where it starts, counted from 1.
  int64_t line;
  std::vector<std::string> cells;
  /// Whether a quote that is never closed has taken in the rest of the file.
  bool isOpen = false;
};

std::vector<CsvRow> splitCsv(std::string_view text, char separator);

/// Reads a number whose decimal mark is '.' or ','. The other of the two, a
/// space or an apostrophe may part its thousands.
std::optional<double> parseCell(std::string cell, char decimalMark);

} // namespace shoal::runtime

#endif // SHOAL_TOOLS_TARGET_CSV_H
