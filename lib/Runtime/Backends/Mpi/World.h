/// \file
/// The processes that MPI connects, and their communicators.

#ifndef SHOAL_RUNTIME_BACKENDS_MPI_WORLD_H
#define SHOAL_RUNTIME_BACKENDS_MPI_WORLD_H

#include "Runtime/Backends/Mpi/Binding.h"
#include "Runtime/Processes/Processes.h"

#include "shoal/Runtime/Image/Signature.h"

#include <deque>
#include <map>

namespace shoal::runtime {

/// This process's group in one of a program's communicators.
struct Team {
  Binding::Handle communicator = 0;
  int64_t rank = 0;
  std::vector<int32_t> members;
  /// The pieces of collectives so far, which number their messages.
  int64_t pieces = 0;

  int64_t size() const { return std::ssize(members); }
};

/// There is one, as MPI can start only once, and it is never destroyed. It uses
/// a duplicate of `MPI_COMM_WORLD`, so it never meets the host program's
/// messages. Whoever has initialized MPI also finalizes it.
class World final : public Processes {
public:
  /// The first call starts MPI, unless the host program has.
  static World &join(Seconds timeout);

  void send(int64_t to, std::span<const std::byte> bytes) override;
  void receive(int64_t from, std::span<std::byte> bytes) override;

  /// Every process must call this. Programs share the communicator of equal
  /// groups, since making and freeing one are collectives themselves.
  Team &teamOf(const Groups &groups);
  /// Starts a send to a member of `team`.
  Binding::Handle startSend(const Team &team, int peer, int tag,
                            const void *data, int bytes);

  Binding &mpi;
  /// No message is larger, so counts always fit MPI's `int`.
  const int64_t messageBytes;
  /// This process's share of its host's cores, as they were when it joined.
  int64_t cores = 1;

private:
  struct Start;

  World(Start &start, Seconds timeout);
  void post(int64_t to, const FailureReport &report) override;
  std::optional<FailureReport> collect() override;
  void await(Binding::Handle request, int64_t other);
  void hostFinalizes();

  Start &start;
  bool hasLeft = false;
  Team everyone;
  std::map<Groups, Team> teams;
  /// For each process, the number of messages that have gone to it.
  std::vector<int64_t> sent;
  /// A wait that is given up leaves its buffer in MPI's hands, so that must be
  /// one of these.
  std::vector<std::byte> staging;
  std::deque<FailureReport> outbox;
  FailureReport inbox;
  std::optional<Binding::Handle> incoming;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_BACKENDS_MPI_WORLD_H
