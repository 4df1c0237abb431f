#include "Runner/MemoryLimit.h"

#include "shoal/Runtime/Error.h"

#include <fstream>
#include <iomanip>
#include <unistd.h>

namespace shoal::runtime {

/// Returns the least limit in the files `name` of `group` and its ancestors.
static int64_t groupLimit(const std::string &mount, std::string group,
                          std::string_view name) {
  int64_t least = INT64_MAX;
  while (true) {
    // The file may be missing, or say "max".
    if (int64_t limit = 0;
        std::ifstream(concat(mount, group, "/", name)) >> limit)
      least = std::min(least, limit);
    size_t slash = group.rfind('/');
    if (slash == std::string::npos)
      return least;
    group.erase(slash);
  }
}

int64_t memoryLimit(const std::string &root) {
  int64_t limit = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  std::string mount = root + "/sys/fs/cgroup";
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string id, controllers, group;
       std::getline(groups, id, ':') &&
       std::getline(groups, controllers, ':') && std::getline(groups, group);) {
    if (controllers.empty())
      limit = std::min(limit, groupLimit(mount, group, "memory.max"));
    else if (controllers == "memory")
      limit = std::min(
          limit, groupLimit(mount + "/memory", group, "memory.limit_in_bytes"));
  }
  return limit;
}

static std::string spellBytes(long double bytes) {
  return concat(std::fixed, std::setprecision(0), bytes, " bytes (",
                std::setprecision(1), bytes / (1 << 30), " GiB)");
}

void checkMemory(const Manifest &manifest, int64_t limit) {
  // The sums may pass 2^63. Below that, a long double holds them exactly.
  long double buffers = 0;
  for (int64_t bytes : manifest.signature.bufferBytes)
    buffers += bytes;
  // Which of MPI's other processes share this machine is not known here.
  int64_t replicas = manifest.backend == "mpi" ? 1 : manifest.replicas;
  long double needed = (buffers + manifest.poolBytes) * replicas;
  if (needed > limit)
    fail("the program needs ", spellBytes(needed),
         " of memory, but this machine allows ", spellBytes(limit),
         ": each of ", manifest.replicas, " replicas has a pool of ",
         spellBytes(manifest.poolBytes), " and arguments and results of ",
         spellBytes(buffers));
}

} // namespace shoal::runtime
