/// \file
/// The processes of a job, each of which owns the replica of its own rank.

#ifndef SHOAL_RUNTIME_PROCESSES_PROCESSES_H
#define SHOAL_RUNTIME_PROCESSES_PROCESSES_H

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace shoal::runtime {

/// Carries what is not the program's own traffic: the setup, and the results on
/// their way to process 0, which writes them. One thread uses it at a time.
/// Every wait fails after the timeout, or when a process has ended.
class Processes {
public:
  virtual ~Processes() = default;

  /// One of the two ends is process 0.
  virtual void send(int64_t to, std::span<const std::byte> bytes) = 0;
  virtual void receive(int64_t from, std::span<std::byte> bytes) = 0;
  /// Fails if a process is known to have ended.
  virtual void checkAlive() = 0;

  // Every process must call these.

  /// Returns the values in the order of the ranks.
  template <typename T>
  std::vector<T> allGather(const T &own) {
    std::vector<T> all(size, own);
    exchange(std::as_writable_bytes(std::span(all)));
    return all;
  }
  template <typename T>
  bool allEqual(const T &own) {
    return std::ranges::count(allGather(own), own) == size;
  }
  void barrier() { allGather(std::byte()); }

  const int64_t rank, size;
  /// The rank among the processes on this machine.
  const int64_t localRank;

protected:
  Processes(int64_t rank, int64_t size, int64_t localRank)
      : rank(rank), size(size), localRank(localRank) {}

private:
  void exchange(std::span<std::byte> all);
};

/// The id of this process's first replica. Without `processes` it has them all.
inline int64_t firstReplica(const Processes *processes) {
  return processes ? processes->rank : 0;
}

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_PROCESSES_PROCESSES_H
