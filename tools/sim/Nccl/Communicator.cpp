#include "Nccl/Communicator.h"

namespace shoal::sim {

std::vector<CommunicatorPtr> liveCommunicators() {
  std::vector<CommunicatorPtr> all;
  for (const auto &[handle, entry] : machine().handles)
    if (entry.kind == Communicator::kind)
      all.push_back(std::static_pointer_cast<Communicator>(entry.object));
  return all;
}

void requireDrained(const Communicator &communicator, std::string_view call) {
  const OpPtr &last = communicator.device.communication.at(&communicator);
  if (last && !machine().hostClock.covers(last->moment))
    violation(concat("wrong order: ", call,
                     " comes before the host has waited "
                     "for the communicator's last launch"));
}

} // namespace shoal::sim
