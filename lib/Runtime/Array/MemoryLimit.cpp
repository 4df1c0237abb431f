#include "Runtime/Array/MemoryLimit.h"

#include "Support/ControlGroups.h"
#include "shoal/Runtime/Device/Registry.h"
#include "shoal/Runtime/Error.h"

#include <fstream>
#include <iomanip>
#include <unistd.h>

namespace shoal::runtime {

int64_t memoryLimit(const std::string &root) {
  int64_t least = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const std::string &folder : findControlGroups("memory", root))
    for (const char *name : {"/memory.max", "/memory.limit_in_bytes"})
      // The file may be missing, or say "max".
      if (int64_t limit = 0; std::ifstream(folder + name) >> limit)
        least = std::min(least, limit);
  return least;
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
  // Which other processes share this machine is not known here.
  int64_t replicas =
      findBackend(manifest.backend).countLocal(manifest.replicas);
  long double needed = (buffers + manifest.poolBytes) * replicas;
  if (needed > limit)
    fail("the program needs ", spellBytes(needed),
         " of memory, but this machine allows ", spellBytes(limit),
         ": each of ", manifest.replicas, " replicas has a pool of ",
         spellBytes(manifest.poolBytes), " and arguments and results of ",
         spellBytes(buffers));
}

} // namespace shoal::runtime
