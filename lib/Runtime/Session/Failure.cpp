#include "Session/Failure.h"

#include "Processes/Processes.h"

#include "shoal/Runtime/Error.h"

#include <algorithm>

namespace shoal::runtime {

/// A message lists this many replicas, or places where they wait, at most.
static constexpr size_t maxListed = 8;

std::string nameReplicas(std::span<const int32_t> replicas) {
  std::string text = replicas.size() == 1 ? "replica " : "replicas ";
  for (size_t i = 0; i < std::min(replicas.size(), maxListed); ++i)
    text += concat(i == 0 ? "" : ", ", replicas[i]);
  if (replicas.size() > maxListed)
    text += concat(" and ", replicas.size() - maxListed, " more");
  return text;
}

std::string describeStall(std::string_view place,
                          const std::vector<int32_t> &absent) {
  return concat(place, " for ", nameReplicas(absent), ", which did not arrive");
}

std::string describeStalls(const std::map<int32_t, std::string> &stalls) {
  struct Place {
    std::string text;
    std::vector<int32_t> waiters;
  };
  std::vector<Place> places;
  int64_t unlisted = 0;
  for (const auto &[replica, text] : stalls) {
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
    lines +=
        concat("\n  ", nameReplicas(place.waiters), " waited in ", place.text);
  if (unlisted > 0)
    lines += concat("\n  ", unlisted, " more waited elsewhere");
  return lines;
}

void throwFailure(const Monitor::Cause &cause, const Transport &transport,
                  int32_t first, std::span<const int32_t> seats,
                  Processes *processes) {
  std::map<int32_t, std::string> stalls;
  for (int32_t seat : seats) {
    std::optional<Stall> stall = transport.findStall(seat);
    if (stall && stall->orElse)
      stalls[first + seat] =
          concat(stall->call.describe(), ", or ", stall->orElse);
    else if (stall && !stall->absent.empty())
      stalls[first + seat] =
          describeStall(stall->call.describe(), stall->absent);
  }

  if (const auto *error = std::get_if<std::exception_ptr>(&cause)) {
    try {
      std::rethrow_exception(*error);
    } catch (const Error &error) {
      if (processes)
        processes->abandon(Notice::Kind::Failed, error.what(), stalls[first]);
      throw;
    }
  }
  const auto *timeout = std::get_if<Monitor::Timeout>(&cause);
  if (!timeout)
    fail("deadlock: every replica is waiting or has finished",
         describeStalls(stalls));
  std::string text =
      concat("timed out: replica ", first + timeout->replica,
             " finished no call or step in ", timeout->after.count(), " s");
  if (processes)
    processes->abandon(Notice::Kind::TimedOut, text, stalls[first]);
  fail(text, describeStalls(stalls));
}

} // namespace shoal::runtime
