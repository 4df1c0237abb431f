#include "Runtime/Array/MemoryLimit.h"

#include "shoal/Runtime/Device/Registry.h"
#include "shoal/Runtime/Error.h"

#include <iomanip>

namespace shoal::runtime {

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
