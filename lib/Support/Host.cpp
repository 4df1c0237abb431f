#include "Support/Host.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <sched.h>
#include <thread>
#include <unistd.h>
#include <vector>

namespace shoal::runtime {

/// Returns the folders of this process's control groups and of their ancestors,
/// in the file system at `root`: those of version 2, and those of version 1 for
/// `controller`. In a container some may not exist.
static std::vector<std::string> findControlGroups(const std::string &controller,
                                                  const std::string &root) {
  std::vector<std::string> folders;
  std::string unified = root + "/sys/fs/cgroup";
  std::string own = unified + "/" + controller, listed = "," + controller + ",";
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string id, controllers, group;
       std::getline(groups, id, ':') &&
       std::getline(groups, controllers, ':') && std::getline(groups, group);) {
    if (!controllers.empty() &&
        ("," + controllers + ",").find(listed) == std::string::npos)
      continue;
    for (size_t end = group.size(); end != std::string::npos;
         end = group.rfind('/')) {
      group.erase(end);
      folders.push_back((controllers.empty() ? unified : own) + group);
    }
  }
  return folders;
}

int64_t memoryLimit(const std::string &root) {
  int64_t least = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const std::string &folder : findControlGroups("memory", root))
    for (const char *name : {"/memory.max", "/memory.limit_in_bytes"})
      // The file may be missing, or say "max".
      if (int64_t limit = 0; std::ifstream(folder + name) >> limit)
        least = std::min(least, limit);
  return least;
}

Affinity findAffinity() {
  static_assert(maxCores <= CPU_SETSIZE);
  cpu_set_t cores;
  bool known = sched_getaffinity(0, sizeof cores, &cores) == 0;
  size_t all = known ? 0 : std::thread::hardware_concurrency();
  Affinity affinity;
  for (size_t core = 0; core < affinity.size(); ++core)
    affinity[core] = known ? CPU_ISSET(core, &cores) : core < all;
  return affinity;
}

static int64_t findQuota(const std::string &root) {
  int64_t least = maxCores;
  for (const std::string &folder : findControlGroups("cpu", root)) {
    // Without a limit, version 2 has the time "max", and version 1 has -1.
    int64_t time = 0, period = 0;
    if (!(std::ifstream(folder + "/cpu.max") >> time >> period)) {
      std::ifstream(folder + "/cpu.cfs_quota_us") >> time;
      std::ifstream(folder + "/cpu.cfs_period_us") >> period;
    }
    if (time > 0 && period > 0)
      least = std::min(least, time / period);
  }
  return least;
}

Cores findCores(const std::string &root) {
  // Containers on one host have names of their own, but the same cores.
  std::string host;
  std::ifstream(root + "/proc/sys/kernel/random/boot_id") >> host;
  return {std::hash<std::string>()(host), findAffinity(), findQuota(root)};
}

int64_t Cores::count() const { return shareCores({this, 1}, 0); }

int64_t shareCores(std::span<const Cores> processes, int64_t own) {
  const Cores &mine = processes[own];
  int64_t neighbours = 0;
  std::array<int32_t, maxCores> users{};
  for (const Cores &other : processes) {
    if (other.host != mine.host)
      continue;
    ++neighbours;
    for (int64_t core = 0; core < maxCores; ++core)
      users[core] += other.affinity[core];
  }
  // Three thirds must make a whole.
  double share = 1e-6;
  for (int64_t core = 0; core < maxCores; ++core)
    if (mine.affinity[core])
      share += 1.0 / users[core];
  int64_t quota = mine.quota == maxCores
                      ? maxCores
                      : mine.quota / std::max<int64_t>(neighbours, 1);
  return std::max<int64_t>(std::min(static_cast<int64_t>(share), quota), 1);
}

} // namespace shoal::runtime
