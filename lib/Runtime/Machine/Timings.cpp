/// \file
/// Reads measured times of calls: what nccl-tests prints, or a table.

#include "shoal/Runtime/Timings.h"
#include "shoal/Runtime/Error.h"
#include "shoal/Runtime/Image.h"

#include <algorithm>
#include <charconv>
#include <optional>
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
Number expectNumber(const std::string &word, const char *what, Number low,
                    Number high) {
  std::optional<Number> number = toNumber<Number>(word);
  if (number && *number >= low && *number <= high)
    return *number;
  fail("expected ", what, " from ", low, " to ", high, ", but got '",
       word.substr(0, 40), "'");
}

int64_t expectBytes(const std::string &word) {
  return expectNumber<int64_t>(word, "bytes", 0, int64_t(1) << 50);
}

double expectUs(const std::string &word) {
  return expectNumber(word, "microseconds", 1e-3, 1e12);
}

/// Finds a call's name in a test's, as in "alltoall_perf_mpi".
std::optional<CallKind> findKind(std::string_view text) {
  if (text.find("alltoall") != std::string_view::npos)
    return CallKind::AllToAll;
  for (size_t kind = 0; kind < std::size(callNames); ++kind)
    if (text.find(callNames[kind]) != std::string_view::npos)
      return static_cast<CallKind>(kind);
  return std::nullopt;
}

std::optional<Timing> readTableRow(std::string line) {
  std::ranges::replace(line, ',', ' ');
  Words words = split(line);
  if (words.empty())
    return std::nullopt;
  if (words.size() != 4)
    fail("expected 4 columns, but got ", words.size());
  std::optional<CallKind> kind = findKind(words[0]);
  if (!kind)
    fail("expected a call such as all_reduce, but got '",
         words[0].substr(0, 40), "'");
  return Timing{*kind,
                expectNumber<int64_t>(words[1], "a group size", 2, maxReplicas),
                1, expectBytes(words[2]), expectUs(words[3])};
}

/// Follows the output of one or more tests, whatever else the log holds.
class TestLog {
public:
  explicit TestLog(std::optional<CallKind> kind) : kind(kind) {}

  std::optional<Timing> read(const std::string &line) {
    Words words = split(line);
    if (line.starts_with('#'))
      readComment(words);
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
                  expectBytes(words[0]), expectUs(words[time])};
  }

private:
  void readComment(const Words &words) {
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
      hasRoot = !after("root").empty();
    }
  }

  std::optional<CallKind> kind;
  int64_t ranks = 0;
  std::set<std::string> hosts;
  bool inTable = false, hasRoot = false;
};

} // namespace

std::vector<Timing> parseTimings(std::string_view text,
                                 const std::string &origin) {
  if (text.starts_with("\xEF\xBB\xBF"))
    text.remove_prefix(3);
  constexpr std::string_view heading = "op,gpus,bytes,microseconds";
  bool isTable = text.starts_with(heading);
  TestLog log(findKind(origin.substr(origin.rfind('/') + 1)));
  std::istringstream lines{
      std::string(text.substr(isTable ? heading.size() : 0))};
  std::vector<Timing> timings;
  int64_t number = 1;
  for (std::string line; std::getline(lines, line); ++number) {
    try {
      std::optional<Timing> timing =
          isTable ? readTableRow(line) : log.read(line);
      if (timing && timing->bytes > 0)
        timings.push_back(*timing);
    } catch (const Error &error) {
      fail(origin, ":", number, ": ", error.what());
    }
  }
  if (timings.empty())
    fail(origin,
         ": expected the output of nccl-tests, or rows under the heading ",
         heading, ", but got no times");
  return timings;
}

} // namespace shoal::runtime
