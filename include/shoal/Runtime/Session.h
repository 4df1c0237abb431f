/// \file
/// A compiled program, loaded and ready to take steps.

#ifndef SHOAL_RUNTIME_SESSION_H
#define SHOAL_RUNTIME_SESSION_H

#include "shoal/Runtime/Abi.h"
#include "shoal/Runtime/Image.h"

#include <chrono>
#include <functional>
#include <memory>
#include <span>

namespace shoal::runtime {

/// Zeroed, aligned memory that replicas compute on.
class Buffer {
public:
  Buffer() = default;
  /// Fails if the memory is not to be had.
  explicit Buffer(int64_t bytes);
  Buffer(Buffer &&other) noexcept;
  Buffer &operator=(Buffer &&other) noexcept;
  ~Buffer();

  std::byte *data() const { return start; }
  int64_t size() const { return bytes; }

private:
  std::byte *start = nullptr;
  int64_t bytes = 0;
};

/// An image's code, mapped into this process.
class LoadedCode {
public:
  /// Fails if this processor lacks a feature that the code needs.
  explicit LoadedCode(const Image &image);
  LoadedCode(const LoadedCode &) = delete;
  LoadedCode &operator=(const LoadedCode &) = delete;
  ~LoadedCode();

  ShoalEntry entry() const { return function; }

private:
  int file = -1;
  void *library = nullptr;
  ShoalEntry function = nullptr;
};

struct SessionOptions {
  /// The run fails once a replica has gone this long without finishing a call
  /// or a step.
  std::chrono::duration<double> timeout{600};
};

/// Some steps to take, and the memory to take them on.
struct Job {
  int64_t steps = 1;
  /// For each replica, the address of each buffer of the signature.
  std::span<const std::vector<void *>> buffers;
  /// If set, these run on each replica's own thread around each of its steps,
  /// and may throw an `Error`.
  std::function<void(int64_t replica, int64_t step)> beforeStep, afterStep;
  /// If set, this is asked several times a second on the calling thread, and
  /// stops the run by returning true.
  std::function<bool()> interrupted;
};

/// Owns the replicas' threads, pools and communicators. Arguments and results
/// live in the caller's buffers.
class Session {
public:
  Session(const Manifest &manifest, ShoalEntry entry,
          const SessionOptions &options = {});
  ~Session();

  /// Returns when every replica has taken every step. If one fails, all stop
  /// and this throws the first cause; the session can then run another job.
  void run(const Job &job);

private:
  class Impl;
  std::unique_ptr<Impl> impl;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_SESSION_H
