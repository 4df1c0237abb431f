#include "Session/Failure.h"

#include "shoal/Runtime/Error.h"

#include <algorithm>

namespace shoal::runtime {
namespace {

/// A message lists this many replicas, or places where they wait, at most.
constexpr size_t maxListed = 8;

/// Returns "replica 3", or "replicas 0, 1, 2".
std::string nameReplicas(const std::vector<int32_t> &replicas) {
  std::string text = replicas.size() == 1 ? "replica " : "replicas ";
  for (size_t i = 0; i < std::min(replicas.size(), maxListed); ++i)
    text += concat(i == 0 ? "" : ", ", replicas[i]);
  if (replicas.size() > maxListed)
    text += concat(" and ", replicas.size() - maxListed, " more");
  return text;
}

/// Returns a line for each place where replicas wait.
std::string describeStalls(const Transport &transport, int32_t first,
                           int64_t replicas) {
  struct Place {
    std::string text;
    std::vector<int32_t> waiters;
  };
  std::vector<Place> places;
  int64_t unlisted = 0;
  for (int32_t replica = first; replica < first + replicas; ++replica) {
    std::optional<Stall> stall = transport.findStall(replica - first);
    if (!stall || stall->absent.empty())
      continue;
    std::string text =
        concat(stall->call.describe(), " for ", nameReplicas(stall->absent));
    auto place = std::ranges::find(places, text, &Place::text);
    if (place != places.end())
      place->waiters.push_back(replica);
    else if (places.size() < maxListed)
      places.push_back({text, {replica}});
    else
      ++unlisted;
  }

  std::string lines;
  for (const Place &place : places)
    lines += concat("\n  ", nameReplicas(place.waiters), " waited in ",
                    place.text, ", which did not arrive");
  if (unlisted > 0)
    lines += concat("\n  ", unlisted, " more waited elsewhere");
  return lines;
}

} // namespace

void throwFailure(const Monitor::Cause &cause, const Transport &transport,
                  int64_t first, int64_t replicas) {
  if (const auto *error = std::get_if<std::exception_ptr>(&cause))
    std::rethrow_exception(*error);
  std::string stalls = describeStalls(transport, first, replicas);
  if (const auto *timeout = std::get_if<Monitor::Timeout>(&cause))
    fail("timed out: replica ", first + timeout->replica,
         " finished no call or step in ", timeout->after.count(), " s", stalls);
  fail("deadlock: every replica is waiting or has finished", stalls);
}

} // namespace shoal::runtime
