#include "shoal/Support/Sizes.h"

#include "shoal/Runtime/Error.h"

#include <charconv>
#include <iomanip>
#include <optional>

namespace shoal::runtime {

static std::optional<int64_t> toInteger(std::string_view text) {
  int64_t value = 0;
  auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end())
    return std::nullopt;
  return value;
}

int64_t parseInteger(const std::string &text, int64_t low, int64_t high) {
  std::optional<int64_t> value = toInteger(text);
  if (!value || *value < low || *value > high)
    fail("expected a whole number from ", low, " to ", high, ", but got '",
         text, "'");
  return *value;
}

int64_t parseBytes(const std::string &text) {
  std::string_view digits = text;
  int shift = text.ends_with("KiB")   ? 10
              : text.ends_with("MiB") ? 20
              : text.ends_with("GiB") ? 30
                                      : 0;
  if (shift)
    digits.remove_suffix(3);
  std::optional<int64_t> value = toInteger(digits);
  if (!value || *value <= 0 || *value > INT64_MAX >> shift)
    fail("expected a positive size below 2^63 bytes, such as 4096, 64KiB, "
         "8MiB or 2GiB, but got '",
         text, "'");
  return *value << shift;
}

/// Prints about three digits, in the largest unit that `value` reaches.
static std::string inUnits(double value, double factor,
                           std::initializer_list<const char *> units) {
  const auto *unit = units.begin();
  for (; value >= factor && unit + 1 != units.end(); ++unit)
    value /= factor;
  bool whole = value >= 100 || value == static_cast<int>(value);
  return concat(std::fixed,
                std::setprecision(whole         ? 0
                                  : value >= 10 ? 1
                                                : 2),
                value, " ", *unit);
}

std::string describeBytes(int64_t bytes) {
  return inUnits(static_cast<double>(bytes), 1024,
                 {"B", "KiB", "MiB", "GiB", "TiB"});
}

std::string describeUs(double us) {
  return inUnits(us, 1000, {"us", "ms", "s"});
}

} // namespace shoal::runtime
