#ifndef SHOAL_TOOLS_SIM_NCCL_SUBMIT_H
#define SHOAL_TOOLS_SIM_NCCL_SUBMIT_H

#include "Nccl/Communicator.h"

namespace shoal::sim {

/// A call that waits for the end of its group.
struct Member {
  CommunicatorPtr communicator;
  Call call;
  Stream *stream;
};

/// Checks the group that `thread` has ended, and puts one launch for each of
/// its communicators on their streams.
void submitGroup(const std::vector<Member> &members, uint64_t thread);

} // namespace shoal::sim

#endif
