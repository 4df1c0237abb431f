#ifndef SHOAL_TOOLS_SIM_DRIVER_HISTORY_H
#define SHOAL_TOOLS_SIM_DRIVER_HISTORY_H

#include "Driver/Op.h"
#include "Support/Ranges.h"

#include <deque>
#include <map>

namespace shoal::sim {

/// The bytes that finished work touched. Two uses of a byte, one of them a
/// write, need an order by streams, events or waits of the host. Whichever of
/// them runs second finds the other here, so luck plays no part.
class History {
public:
  void checkAndAdd(const Op &op, Footprint footprint);
  /// Whether enough has been added to make `forget` worth its cost.
  bool isLarge() const { return size > limit; }
  /// Drops the work that precedes everything still to run.
  void forget(const std::function<bool(Moment)> &precedesAll);

private:
  struct Record {
    uint64_t tick;
    std::string name;
    Footprint footprint;
  };
  std::map<size_t, std::deque<Record>> timelines;
  size_t size = 0, limit = 0;
};

} // namespace shoal::sim

#endif
