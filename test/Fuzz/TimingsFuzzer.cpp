#include "Fuzz.h"
#include "TimingFiles.h"

#include <cmath>
#include <stdexcept>

void shoal::runtime::fuzz(std::string_view bytes) {
  for (const Timing &timing : parseTimings(bytes, "all_reduce.log"))
    if (timing.groupSize < 2 || timing.bytes < 1 || !std::isnormal(timing.us))
      throw std::logic_error("a timing is out of range");
}
