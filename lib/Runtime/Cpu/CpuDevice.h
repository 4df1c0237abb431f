/// \file
/// Replicas that compute on the host's cores.

#ifndef SHOAL_RUNTIME_CPU_CPUDEVICE_H
#define SHOAL_RUNTIME_CPU_CPUDEVICE_H

#include "Runtime/Device/Device.h"

namespace shoal::runtime {

/// Returns a device for each of this process's `replicas`. They divide `cores`,
/// where 0 stands for all that the process may use. Fails if the pools do not
/// fit in memory.
std::vector<std::unique_ptr<Device>>
createCpuDevices(int64_t replicas, int64_t poolBytes, Code code,
                 const SessionOptions &options, int64_t cores = 0);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_CPU_CPUDEVICE_H
