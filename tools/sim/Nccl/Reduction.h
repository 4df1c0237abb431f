#ifndef SHOAL_TOOLS_SIM_NCCL_REDUCTION_H
#define SHOAL_TOOLS_SIM_NCCL_REDUCTION_H

#include "Nccl/Call.h"

#include <functional>

namespace shoal::sim {

/// Fills `data` with a rank's input, from `offset` bytes on.
using ReadInput =
    std::function<void(int rank, uint64_t offset, std::span<std::byte> data)>;

/// Computes a rank's output as a ring does: each block of the input starts at
/// another rank, and is rounded at every hop. `salt` and the count choose the
/// ring, so all ranks get the same bits.
void reduce(const Call &call, int rank, int ranks, uint64_t salt,
            const ReadInput &readInput, std::byte *output);

} // namespace shoal::sim

#endif
