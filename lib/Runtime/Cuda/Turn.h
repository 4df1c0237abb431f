/// \file
/// Lets one thing at a time use this process's GPUs.
///
/// An NCCL kernel waits on its GPU for its peers. Allocating, freeing or
/// loading may wait for that kernel, and hold up the thread that would launch
/// a peer's. Two jobs at once would also have no common order of calls.

#ifndef SHOAL_RUNTIME_CUDA_TURN_H
#define SHOAL_RUNTIME_CUDA_TURN_H

#include <functional>
#include <memory>

namespace shoal::runtime {

class Turn {
public:
  /// Waits for the GPUs. Fails on a thread that is part of the current turn.
  Turn();
  Turn(const Turn &) = delete;
  Turn &operator=(const Turn &) = delete;
  ~Turn();

  /// Says whether this thread works for the holder of the turn.
  static void setHelping(bool helping) noexcept;

  /// Runs `release` in a turn of its own, now or when the current one ends.
  static void release(std::function<void()> release);
  /// Returns an owner of `object` that deletes it in that way.
  template <typename T>
  static std::shared_ptr<T> share(std::unique_ptr<T> object) {
    return {object.release(),
            [](T *last) { release([last] { delete last; }); }};
  }

  /// For when a GPU has work that does not end, so that most calls would hang.
  /// From here on there are no more turns, and nothing is released.
  static void giveUp();
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_CUDA_TURN_H
