#include "Processes/Processes.h"

namespace shoal::runtime {

void Processes::exchange(std::span<std::byte> all) {
  size_t each = all.size() / size;
  if (rank != 0) {
    send(0, all.subspan(rank * each, each));
    receive(0, all);
    return;
  }
  for (int64_t other = 1; other < size; ++other)
    receive(other, all.subspan(other * each, each));
  for (int64_t other = 1; other < size; ++other)
    send(other, all);
}

} // namespace shoal::runtime
