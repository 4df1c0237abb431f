/// \file
/// The calls that one replica has launched and that have not finished.

#ifndef SHOAL_RUNTIME_BACKENDS_MPI_PIPELINE_H
#define SHOAL_RUNTIME_BACKENDS_MPI_PIPELINE_H

#include "Runtime/Backends/Mpi/Piece.h"

#include "shoal/Runtime/Image.h"

namespace shoal::runtime {

/// Cuts calls into pieces in the order of their launch, and keeps a window of
/// those in flight. Nothing here waits, and one thread uses it at a time.
class Pipeline {
public:
  Pipeline(World &world, const Manifest &manifest);

  /// Makes the communicators. Every process must call this.
  void connect(const Manifest &manifest);
  const Team &teamOf(int64_t communicator) const {
    return *teams[communicator];
  }

  /// Returns the number of calls so far, which stands for these.
  int64_t add(std::span<const Call> calls);
  bool hasFinished(int64_t calls) const { return finished >= calls; }
  bool isIdle() const { return hasFinished(added); }
  /// Does what can be done without waiting, and returns whether anything could.
  bool advance();

  /// Returns the messages of the piece that holds up the others.
  std::span<const Piece::Message> pendingMessages();

  BounceBuffers bounceBuffers;

private:
  void startPiece();
  int64_t fill(Piece &free, std::span<const Call> calls);
  Piece &piece(int64_t number) { return pieces[number % Piece::window]; }

  World &world;
  std::vector<Team *> teams;

  /// The calls from `next` on have not been started in full, and that one has
  /// been up to byte `offset`.
  std::vector<Call> queue;
  /// For each, the number of calls from it to the end of its launch.
  std::vector<int64_t> leftInLaunch;
  size_t next = 0;
  int64_t offset = 0;
  /// Counts of calls.
  int64_t added = 0, started = 0, finished = 0;

  /// A ring, in which those numbered from `oldest` up to `newest` are in use.
  std::vector<Piece> pieces;
  int64_t oldest = 0, newest = 0;
  /// For each, how many calls have finished once it and those before it have.
  std::array<int64_t, Piece::window> completes{};
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_BACKENDS_MPI_PIPELINE_H
