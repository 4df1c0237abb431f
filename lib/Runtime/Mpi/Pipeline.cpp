#include "Mpi/Pipeline.h"

#include "shoal/Runtime/Error.h"

namespace shoal::runtime {

Pipeline::Pipeline(World &world, const Manifest &manifest) : world(world) {
  int64_t transfers = 0;
  for (const Report::Call &call : manifest.report.calls)
    if (call.op == "send" || call.op == "recv")
      transfers += call.bytes / world.messageBytes + 1;
  queue.reserve(2 * manifest.report.calls.size() + Piece::window);
  pieces.reserve(Piece::window);
  while (std::ssize(pieces) < Piece::window)
    pieces.emplace_back(world, manifest.replicas, transfers);
}

void Pipeline::connect(const Manifest &manifest) {
  while (teams.size() < manifest.communicators.size())
    teams.push_back(&world.teamOf(manifest.communicators[teams.size()]));
}

int64_t Pipeline::add(std::span<const Call> calls) {
  if (queue.size() + calls.size() > queue.capacity())
    queue.erase(queue.begin(), queue.begin() + std::exchange(next, 0));
  // A launch's sends and receives may depend on each other, so they are one
  // piece, whatever the window.
  bool isJoined = false;
  for (const Call &call : calls) {
    if (call.sendBlocks.run != 0 || call.recvBlocks.run != 0)
      fail(call.describe(), ": expected contiguous blocks on MPI");
    if (call.isPointToPoint())
      queue.push_back({call, std::exchange(isJoined, true)});
  }
  for (const Call &call : calls)
    if (!call.isPointToPoint())
      queue.push_back({call, false});
  return added += std::ssize(calls);
}

void Pipeline::startPiece() {
  Piece &free = piece(newest);
  free.clear();
  do {
    const Call &call = queue[next].call;
    Team &team = *teams[call.communicator];
    int64_t bytes = call.count * call.elementBytes();
    if (call.isPointToPoint()) {
      free.startTransfer(call, team);
    } else if (bytes > 0) {
      offset += free.startCollective(call, team, offset);
      if (offset < bytes)
        break;
    }
    offset = 0;
    ++started;
  } while (++next < queue.size() && queue[next].isJoined);
  completes[newest++ % Piece::window] = started;
}

bool Pipeline::advance() {
  bool advanced = false;
  for (; next < queue.size() && newest - oldest < Piece::window;
       advanced = true)
    startPiece();
  // Peers take the pieces in the same order, so those behind one that they have
  // not come to are not worth a look.
  for (int64_t number = oldest; number < newest; ++number) {
    advanced |= piece(number).advance();
    if (piece(number).isInFirstRound())
      break;
  }
  for (; oldest < newest && piece(oldest).isFinished(); advanced = true)
    finished = completes[oldest++ % Piece::window];
  return advanced;
}

std::span<const Piece::Message> Pipeline::surveyBlocker() {
  return oldest < newest ? piece(oldest).survey()
                         : std::span<const Piece::Message>();
}

} // namespace shoal::runtime
