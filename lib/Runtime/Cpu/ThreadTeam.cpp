#include "Runtime/Cpu/ThreadTeam.h"

namespace shoal::runtime {

ThreadTeam::ThreadTeam(int64_t members, Spinner spinner)
    : queues(members),
      pool(
          members, spinner,
          [this](int64_t member) {
            _mm_setcsr(replicaFloatMode);
            work(member);
          },
          std::to_string(members) + " threads for each replica") {}

void ThreadTeam::distribute(int64_t parts, const void *nextTask,
                            Caller nextCaller) {
  task = nextTask;
  caller = nextCaller;
  pool.expect(parts);
  auto firstOf = [&](int64_t member) {
    return static_cast<int32_t>((parts * member + size() - 1) / size());
  };
  for (int64_t member = 0; member < size(); ++member)
    queues[member].range.store({firstOf(member), firstOf(member + 1)},
                               std::memory_order_release);
  pool.wake();
  work(0);
  while (!pool.join(Seconds::max()))
    continue;
}

/// A member that comes late may find the parts of a later round, and that is as
/// good.
void ThreadTeam::work(int64_t member) {
  uint32_t done = 0;
  for (int64_t distance = 0; distance < size(); ++distance) {
    std::atomic<Range> &queue = queues[(member + distance) % size()].range;
    for (Range range = queue; range.begin < range.end;) {
      // The owner takes from the front, and the others from the back.
      Range rest = range;
      int32_t part = distance == 0 ? rest.begin++ : --rest.end;
      if (!queue.compare_exchange_weak(range, rest))
        continue;
      caller(task, part, member);
      ++done;
      range = rest;
    }
  }
  pool.finish(done);
}

} // namespace shoal::runtime
