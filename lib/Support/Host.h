/// \file
/// The memory and the cores that a process may use, and its share of those.

#ifndef SHOAL_SUPPORT_HOST_H
#define SHOAL_SUPPORT_HOST_H

#include <bitset>
#include <cstdint>
#include <span>
#include <string>

namespace shoal::runtime {

/// Returns the machine's memory in bytes, or what this process's control groups
/// allow if that is less. Those are read from the file system at `root`.
int64_t memoryLimit(const std::string &root = "");

constexpr int64_t maxCores = 1024;
using Affinity = std::bitset<maxCores>;

/// The cores that the calling thread may run on.
Affinity findAffinity();

/// Processes exchange this as bytes.
struct Cores {
  /// Equal for the processes of one running kernel.
  uint64_t host;
  Affinity affinity;
  /// How many cores' worth of time the control groups allow, rounded down.
  int64_t quota;

  /// How many the process can keep busy. At least 1.
  int64_t count() const;
};

/// The host and the quota are read from the file system at `root`.
Cores findCores(const std::string &root = "");

/// Returns how many cores the process `own` can keep busy if those on its host
/// divide the quota, and each core that several may run on. At least 1.
int64_t shareCores(std::span<const Cores> processes, int64_t own);

} // namespace shoal::runtime

#endif // SHOAL_SUPPORT_HOST_H
