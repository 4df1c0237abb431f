/// \file
/// The threads among which one replica shares out its large kernels.

#ifndef SHOAL_RUNTIME_CPU_THREADTEAM_H
#define SHOAL_RUNTIME_CPU_THREADTEAM_H

#include "Support/ThreadPool.h"

#include <vector>
#include <xmmintrin.h>

namespace shoal::runtime {

/// Replicas must round alike, whatever the host program did to its threads: to
/// nearest, with subnormals and without traps.
constexpr unsigned replicaFloatMode = _MM_MASK_MASK;

/// The caller is member 0. Each member is given a run of neighbouring parts, so
/// that it finds in its cache what it wrote in the last kernel, and then takes
/// what others have not begun. A team therefore never
/// waits for a member that is asleep or has no core.
class ThreadTeam {
public:
  ThreadTeam(int64_t members, Spinner spinner);

  int64_t size() const { return std::ssize(queues); }

  /// Calls `task(part, member)` for each part, and returns when all are done.
  /// It may throw only if there is one part.
  template <typename Task>
  void run(int64_t parts, const Task &task) {
    if (parts > 1 && size() > 1)
      return distribute(parts, &task,
                        [](const void *erased, int64_t part, int64_t member) {
                          (*static_cast<const Task *>(erased))(part, member);
                        });
    for (int64_t part = 0; part < parts; ++part)
      task(part, 0);
  }

private:
  using Caller = void (*)(const void *task, int64_t part, int64_t member);

  /// The parts of a member that nobody has begun.
  struct alignas(8) Range {
    int32_t begin, end;
  };
  struct alignas(cacheSpacing) WorkQueue {
    std::atomic<Range> range;
  };

  void distribute(int64_t parts, const void *nextTask, Caller nextCaller);
  void work(int64_t member);

  std::vector<WorkQueue> queues;

  /// A member reads these two only while it holds a part, which keeps the round
  /// from ending.
  alignas(cacheSpacing) const void *task = nullptr;
  Caller caller = nullptr;
  ThreadPool pool;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_CPU_THREADTEAM_H
