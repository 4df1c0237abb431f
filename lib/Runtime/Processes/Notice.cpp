#include "Processes/Notice.h"

#include "Session/Failure.h"

#include "shoal/Runtime/Error.h"

#include <algorithm>

namespace shoal::runtime {

using Kind = Notice::Kind;

std::string describeCause(const Notice &notice) {
  switch (notice.kind) {
  case Kind::Ended:
    return concat("process ", notice.from,
                  " has ended; the cause is in its own error, if it printed "
                  "one");
  case Kind::Failed:
    return concat("process ", notice.from, ": ", notice.cause.view());
  case Kind::TimedOut:
  case Kind::Verdict:
    return std::string(notice.cause.view());
  default:
    return concat("process ", notice.from, " is stopping the job");
  }
}

std::string sumUp(std::span<const Notice> notices,
                  std::span<const int32_t> silent) {
  const Notice &first = *std::ranges::min_element(notices, {}, &Notice::kind);
  bool isUnanimous = first.kind == Kind::Failed && silent.empty() &&
                     std::ranges::all_of(notices, [&](const Notice &notice) {
                       return notice.cause.view() == first.cause.view();
                     });
  if (isUnanimous)
    return std::string(first.cause.view());

  std::map<int32_t, std::string> stalls;
  for (const Notice &notice : notices)
    if (!notice.stall.view().empty())
      stalls.emplace(notice.from, notice.stall.view());
  std::string message = describeCause(first) + describeStalls(stalls);
  // After an error, one that is merely busy is of no interest.
  if (first.kind != Kind::Failed && !silent.empty())
    message += concat("\n  no answer came from ", nameReplicas(silent),
                      ": dead, stopped, cut off, or busy in one long kernel");
  return message;
}

} // namespace shoal::runtime
