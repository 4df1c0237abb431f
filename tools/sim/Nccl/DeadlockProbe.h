#ifndef SHOAL_TOOLS_SIM_NCCL_DEADLOCKPROBE_H
#define SHOAL_TOOLS_SIM_NCCL_DEADLOCKPROBE_H

#include "Nccl/Communicator.h"

#include <unistd.h>

namespace shoal::sim {

/// Finds devices that wait for each other in a circle, across communicators and
/// processes, by Mitchell and Merritt's algorithm. A waiting device shows a new
/// label, or a greater one that it sees on the device it waits for. A label
/// that comes back to its maker went round a circle.
class DeadlockProbe {
public:
  /// Forgets the wait, after any progress.
  void reset() { *this = {}; }

  /// Notes that the device still waits for `peer`, whose label was `seen`
  /// before that was found out. Returns whether it waits in a circle.
  bool waitsInCircle(const Device &device, int peer, uint64_t seen) {
    if (peer != awaited)
      reset();
    awaited = peer;
    rounds += own && seen == own;
    std::scoped_lock lock(machine().mutex);
    if (!own || seen == own) {
      static uint64_t age = 0;
      age = std::max(age, seen >> 28) + 1;
      shown = own = age << 28 | uint64_t(getpid()) << 6 | device.ordinal;
    }
    shown = std::max(shown, seen);
    for (const CommunicatorPtr &communicator : liveCommunicators())
      if (&communicator->device == &device && !communicator->isAborted)
        communicator->link.own().label = shown;
    // A device that has yet to notice its progress can pass on an old label,
    // but not one new label after another.
    return rounds > 8;
  }

private:
  uint64_t own = 0, shown = 0;
  int awaited = -1, rounds = 0;
};

} // namespace shoal::sim

#endif
