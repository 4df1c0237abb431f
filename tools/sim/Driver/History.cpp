#include "Driver/History.h"

#include "Driver/Machine.h"

namespace shoal::sim {

void History::checkAndAdd(const Op &op, Footprint footprint) {
  if (footprint.reads.empty() && footprint.writes.empty())
    return;
  normalize(footprint.reads);
  normalize(footprint.writes);
  for (const auto &[timeline, records] : timelines) {
    for (auto other = records.rbegin();
         other != records.rend() && !op.clock.covers({timeline, other->tick});
         ++other) {
      auto check = [&](const Ranges &mine, const char *myVerb,
                       const Ranges &theirs, const char *theirVerb) {
        if (auto address = firstCommon(mine, theirs))
          violation(concat("missing event: on GPU ", op.device.gpu, ", ",
                           op.work.name, myVerb,
                           machine().memory.describe(*address), ", which ",
                           other->name, theirVerb,
                           "on another stream, and nothing orders the two"));
      };
      check(footprint.reads, " reads ", other->footprint.writes, " writes ");
      check(footprint.writes, " writes ", other->footprint.writes, " writes ");
      check(footprint.writes, " writes ", other->footprint.reads, " reads ");
    }
  }
  timelines[op.moment.timeline].push_back(
      {op.moment.tick, op.work.name, std::move(footprint)});
  ++size;
}

void History::forget(const std::function<bool(Moment)> &precedesAll) {
  for (auto &[timeline, records] : timelines)
    for (; !records.empty() && precedesAll({timeline, records.front().tick});
         --size)
      records.pop_front();
  limit = 2 * size + 64;
}

} // namespace shoal::sim
