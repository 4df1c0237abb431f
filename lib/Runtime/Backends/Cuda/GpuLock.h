/// \file
/// Lets one thing at a time use this process's GPUs.
///
/// An NCCL kernel waits on its GPU for its peers. Allocating, freeing or
/// loading may wait for that kernel, and hold up the thread that would launch
/// a peer's. Two jobs at once would also have no common order of calls.

#ifndef SHOAL_RUNTIME_BACKENDS_CUDA_GPULOCK_H
#define SHOAL_RUNTIME_BACKENDS_CUDA_GPULOCK_H

#include <functional>
#include <memory>

namespace shoal::runtime {

class GpuLock {
public:
  /// Waits for the GPUs. Fails on a thread that holds the lock or works for its
  /// holder.
  GpuLock();
  GpuLock(const GpuLock &) = delete;
  GpuLock &operator=(const GpuLock &) = delete;
  ~GpuLock();

  /// Says whether this thread works for the holder of the lock.
  static void setWorker(bool worker) noexcept;

  /// Runs `release` under the lock, now or when its holder lets go.
  static void release(std::function<void()> release);
  /// Returns an owner of `object` that deletes it in that way.
  template <typename T>
  static std::shared_ptr<T> makeShared(std::unique_ptr<T> object) {
    return {object.release(),
            [](T *last) { release([last] { delete last; }); }};
  }

  /// For when a GPU has work that does not end, so that most calls would hang.
  /// From here on locking fails, and nothing is released.
  static void poison();
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_BACKENDS_CUDA_GPULOCK_H
