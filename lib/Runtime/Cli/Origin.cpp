#include "Runtime/Cli/Origin.h"

#include "shoal/Runtime/Error.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <iterator>
#include <set>

namespace shoal::runtime {

/// Is the same for two programs that divide their state alike. It is FNV-1a,
/// as it must not change from one build to the next.
static std::string digestMesh(const Manifest &manifest) {
  uint64_t hash = 0xcbf29ce484222325;
  auto add = [&](int64_t number) { hash = (hash ^ number) * 0x100000001b3; };
  add(manifest.replicas);
  std::set<Groups> partitions;
  for (const Tensor &argument : manifest.signature.arguments)
    if (argument.next)
      for (const Cut &cut : argument.cuts)
        partitions.insert(cut.over);
  for (const Groups &groups : partitions)
    for (const std::vector<int32_t> &group : groups) {
      add(-1);
      std::ranges::for_each(group, add);
    }
  return concat(std::hex, hash);
}

/// The replica count, and for each argument its dimensions, the size of the
/// groups that split it and the number of those groups.
static std::string listSizes(const Manifest &manifest) {
  std::string sizes = concat(manifest.replicas);
  for (const Tensor &argument : manifest.signature.arguments) {
    for (int64_t size : argument.shape)
      sizes += concat(" ", size);
    int64_t members =
        argument.cuts.empty() ? 1 : argument.cuts[0].over[0].size();
    sizes += concat(" ", members, " ", manifest.replicas / members);
  }
  return sizes;
}

SafetensorsMetadata describeOrigin(const Manifest &manifest) {
  std::string constants;
  for (const std::string &constant : manifest.model.constants)
    constants += constant + " ";
  return {{"program", manifest.sourceDigest},
          {"mesh", digestMesh(manifest)},
          {"outline", manifest.model.digest},
          {"constants", constants},
          {"sizes", listSizes(manifest)}};
}

static std::vector<std::string> splitWords(const std::string &text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

static double toNumber(std::string_view word) {
  double number = 0;
  std::from_chars(word.begin(), word.end(), number);
  return number;
}

/// Each is a size before and after the change of mesh.
using Changes = std::set<std::pair<double, double>>;

/// Whether a constant has changed only as a size has: it is a multiple of that
/// size, one over such a multiple, or the last index below one.
static bool follows(const Changes &changes, double before, double after) {
  // A constant may have been rounded to bf16.
  auto isNear = [](double a, double b) { return std::abs(a - b) <= b / 128; };
  auto isMultiple = [&](double first, double second) {
    return std::ranges::any_of(changes, [&](auto sizes) {
      double times = std::round(first / sizes.first);
      return times >= 1 && isNear(first, times * sizes.first) &&
             isNear(second, times * sizes.second);
    });
  };
  if (before < 0 && after < 0)
    return follows(changes, -before, -after);
  return isMultiple(before, after) || isMultiple(1 / before, 1 / after) ||
         changes.contains({before + 1, after + 1});
}

static bool haveSameConstants(SafetensorsMetadata &saved,
                              SafetensorsMetadata &own) {
  Changes changes;
  std::vector<std::string> before = splitWords(saved["sizes"]),
                           after = splitWords(own["sizes"]);
  for (size_t i = 0; i < std::min(before.size(), after.size()); ++i)
    if (before[i] != after[i])
      changes.emplace(toNumber(before[i]), toNumber(after[i]));

  // Each sum has one divisor, whose old value this keeps. Sum 0 stands for a
  // mean, whose divisor may have come before it, and -1 for no sum.
  std::map<double, std::string_view> divisors = {{-1, ""}};
  auto isSame = [&](std::string_view first, std::string_view second) {
    size_t at = first.find('@');
    std::string_view sum = at == first.npos ? "" : first.substr(at + 1);
    first = first.substr(0, at);
    second = second.substr(0, second.find('@'));
    if (first == second)
      return true;
    // Tables of different lengths are the pieces of different meshes.
    size_t firstEnd = first.find(':'), secondEnd = second.find(':');
    if (firstEnd != first.npos || secondEnd != second.npos)
      return first.substr(0, firstEnd) != second.substr(0, secondEnd);
    bool isOnly = divisors.emplace(toNumber(sum), first).first->second == first;
    return (isOnly || sum.empty()) &&
           follows(changes, toNumber(first), toNumber(second));
  };
  return std::ranges::equal(splitWords(saved["constants"]),
                            splitWords(own["constants"]), isSame);
}

bool isSameModel(SafetensorsMetadata saved, SafetensorsMetadata own) {
  if (saved["program"] == own["program"])
    return true;
  if (saved["mesh"] == own["mesh"])
    return false;
  // The checkpoints and compiled files of release 0.1 have no fingerprint.
  return saved["outline"].empty() || own["outline"].empty() ||
         (saved["outline"] == own["outline"] && haveSameConstants(saved, own));
}

} // namespace shoal::runtime
