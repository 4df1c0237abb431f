/// \file
/// Turns the words of a command line into settings.

#include "shoal/Support/CommandLine.h"
#include "shoal/Runtime/Error.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace shoal::runtime {

/// The fewest insertions, removals and replacements that turn `a` into `b`.
static size_t editDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      size_t replaced = diagonal + (letter != b[j - 1]);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

[[noreturn]] static void failUnknown(std::span<const Option> options,
                                     const std::string &flag) {
  auto distance = [&](const Option &option) {
    bool abbreviates = flag.size() > 3 && option.flag.starts_with(flag);
    return abbreviates ? 1 : editDistance(flag, option.flag);
  };
  auto nearest = std::ranges::min_element(options, {}, distance);
  if (nearest != options.end() && distance(*nearest) <= (flag.size() + 1) / 3)
    fail("unknown option '", flag, "'; did you mean '", nearest->flag, "'?");
  fail("unknown option '", flag, "'; --help lists the options");
}

std::vector<std::string> applyOptions(std::span<const Option> options,
                                      std::span<const std::string> words) {
  std::vector<std::string> rest;
  std::set<std::string> seen;
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word == "--") {
      rest.insert(rest.end(), word + 1, words.end());
      break;
    }
    if (word->size() < 2 || word->front() != '-') {
      rest.push_back(*word);
      continue;
    }

    size_t equals = word->find('=');
    std::string flag = word->substr(0, equals), value;
    auto option = std::ranges::find(options, flag, &Option::flag);
    if (option == options.end())
      failUnknown(options, flag);
    if (!seen.insert(flag).second && !option->repeats)
      fail(flag, ": expected it once, but got it twice");

    if (equals != std::string::npos) {
      value = word->substr(equals + 1);
      if (option->valueName.empty())
        fail(flag, ": expected no value, but got '", value, "'");
    } else if (!option->valueName.empty()) {
      if (++word == words.end())
        fail(flag, ": expected ", option->valueName, " after it");
      value = *word;
    }
    try {
      option->set(value);
    } catch (const Error &error) {
      fail(flag, ": ", error.what());
    }
  }
  return rest;
}

} // namespace shoal::runtime
