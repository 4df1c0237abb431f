#include "TimingFiles.h"

#include "shoal/Runtime/Error.h"
#include "shoal/Runtime/Image.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <set>
#include <utility>

namespace shoal::runtime {
namespace {

using Words = std::vector<std::string>;

Words split(const std::string &line) {
  std::istringstream stream(line);
  Words words;
  for (std::string word; stream >> word;)
    words.push_back(word);
  return words;
}

template <typename Number>
std::optional<Number> toNumber(std::string_view word) {
  Number number{};
  auto [end, error] = std::from_chars(word.begin(), word.end(), number);
  if (error != std::errc() || end != word.end())
    return std::nullopt;
  return number;
}

template <typename Number>
Number expectNumber(std::optional<double> value, std::string_view text,
                    const char *what, Number low, Number high) {
  if (value && *value >= static_cast<double>(low) &&
      *value <= static_cast<double>(high) &&
      (std::is_floating_point_v<Number> || *value == std::trunc(*value)))
    return static_cast<Number>(*value);
  fail("expected ", what, " from ", low, " to ", high, ", but got '",
       text.substr(0, 40), "'");
}

/// Follows the output of one or more tests, whatever else the log holds.
class TestLog {
public:
  explicit TestLog(std::optional<CallKind> kind) : kind(kind) {}

  std::optional<Timing> read(const std::string &line) {
    if (size_t mark = line.find('#'); mark != line.npos) {
      readComment(split(line.substr(mark)), split(line.substr(0, mark)).size());
      return std::nullopt;
    }
    Words words = split(line);
    words.erase(words.begin(),
                words.begin() + std::min(std::ssize(words), labelWords));
    if (!inTable || words.size() < 7 || !toNumber<int64_t>(words[0]) ||
        !toNumber<int64_t>(words[1]))
      return std::nullopt;
    if (!kind)
      fail("expected the name of a test such as all_reduce_perf, in the log or "
           "in the file's name, but got none that Shoal uses");
    if (ranks < 2 || ranks > maxReplicas)
      fail("expected the log to list 2 to ", maxReplicas, " ranks, but got ",
           ranks);
    // The size, count and type come first. Old releases leave the kind blank.
    size_t time = 3 + !toNumber<double>(words[3]) + hasRoot;
    return Timing{*kind, ranks, std::max<int64_t>(std::ssize(hosts), 1),
                  expectBytes(toNumber<double>(words[0]), words[0]),
                  expectUs(toNumber<double>(words[time]), words[time])};
  }

private:
  void readComment(const Words &words, size_t wordsBefore) {
    auto after = [&](std::string_view word) {
      auto found = std::ranges::find(words, word);
      return words.end() - found > 1 ? *std::next(found) : "";
    };
    if (!after("starting:").empty())
      kind = findKind(after("starting:"));
    if (!after("Rank").empty() && !after("on").empty()) {
      if (std::exchange(inTable, false)) {
        ranks = 0;
        hosts.clear();
      }
      if (after("Group").empty() || after("Group") == "0") {
        ++ranks;
        hosts.insert(after("on"));
      }
    }
    if (after("size") == "count") {
      inTable = true;
      labelWords = static_cast<ptrdiff_t>(wordsBefore);
      hasRoot = !after("root").empty();
    }
  }

  std::optional<CallKind> kind;
  int64_t ranks = 0;
  std::set<std::string> hosts;
  /// A launcher may put a rank or a time in front of every line.
  ptrdiff_t labelWords = 0;
  bool inTable = false, hasRoot = false;
};

std::vector<Timing> readLog(std::string_view text,
                            std::optional<CallKind> kind) {
  TestLog log(kind);
  std::istringstream lines{std::string(text)};
  std::vector<Timing> timings;
  int64_t number = 1;
  for (std::string line; std::getline(lines, line); ++number) {
    try {
      if (std::optional<Timing> timing = log.read(line))
        timings.push_back(*timing);
    } catch (const Error &error) {
      fail(number, ": ", error.what());
    }
  }
  return timings;
}

} // namespace

std::string lettersOf(std::string_view text) {
  std::string letters;
  for (unsigned char each : text)
    if (std::isalpha(each))
      letters += static_cast<char>(std::tolower(each));
  return letters;
}

std::optional<CallKind> findKind(std::string_view text) {
  std::string letters = lettersOf(text);
  std::optional<CallKind> found;
  size_t longest = 0;
  for (size_t kind = 0; kind < std::size(callNames); ++kind)
    if (std::string name = lettersOf(callNames[kind]);
        name.size() > longest && letters.find(name) != letters.npos) {
      found = static_cast<CallKind>(kind);
      longest = name.size();
    }
  return found;
}

int64_t expectGroupSize(std::optional<double> value, std::string_view text) {
  return expectNumber<int64_t>(value, text, "a group size", 2, maxReplicas);
}

int64_t expectBytes(std::optional<double> value, std::string_view text) {
  return expectNumber<int64_t>(value, text, "bytes", 0, int64_t(1) << 50);
}

double expectUs(std::optional<double> value, std::string_view text) {
  return expectNumber(value, text, "microseconds", 1e-3, 1e12);
}

std::vector<Timing> parseTimings(std::string_view text,
                                 const std::string &origin) {
  std::vector<Timing> timings;
  try {
    timings = readLog(text, findKind(origin.substr(origin.rfind('/') + 1)));
    if (timings.empty())
      timings = readTable(text);
  } catch (const Error &error) {
    fail(origin, ":", error.what());
  }
  std::erase_if(timings, [](const Timing &each) { return each.bytes == 0; });
  if (timings.empty())
    fail(origin,
         ": expected the output of nccl-tests, or CSV rows under the headings "
         "op, gpus, bytes and microseconds, but got no times");
  return timings;
}

} // namespace shoal::runtime
