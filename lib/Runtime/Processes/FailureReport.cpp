#include "Runtime/Processes/FailureReport.h"

#include "shoal/Runtime/Error.h"

#include <algorithm>

namespace shoal::runtime {

using Kind = FailureReport::Kind;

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

std::string describeCause(const FailureReport &report) {
  switch (report.kind) {
  case Kind::Ended:
    return concat("process ", report.from,
                  " has ended; the cause is in its own error, if it printed "
                  "one");
  case Kind::Failed:
    return concat("process ", report.from, ": ", report.cause.view());
  case Kind::TimedOut:
  case Kind::Summary:
    return std::string(report.cause.view());
  default:
    return concat("process ", report.from, " is stopping the job");
  }
}

std::string summarize(std::span<const FailureReport> reports,
                      std::span<const int32_t> silent) {
  const FailureReport &first =
      *std::ranges::min_element(reports, {}, &FailureReport::kind);
  bool isUnanimous =
      first.kind == Kind::Failed && silent.empty() &&
      std::ranges::all_of(reports, [&](const FailureReport &report) {
        return report.cause.view() == first.cause.view();
      });
  if (isUnanimous)
    return std::string(first.cause.view());

  std::map<int32_t, std::string> stalls;
  for (const FailureReport &report : reports)
    if (!report.stall.view().empty())
      stalls.emplace(report.from, report.stall.view());
  std::string message = describeCause(first) + describeStalls(stalls);
  // After an error, one that is merely busy is of no interest.
  if (first.kind != Kind::Failed && !silent.empty())
    message += concat("\n  no answer came from ", nameReplicas(silent),
                      ": dead, stopped, cut off, or busy in one long kernel");
  return message;
}

} // namespace shoal::runtime
