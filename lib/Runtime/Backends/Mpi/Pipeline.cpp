#include "Runtime/Backends/Mpi/Pipeline.h"

#include "shoal/Runtime/Error.h"

namespace shoal::runtime {

Pipeline::Pipeline(World &world, const Manifest &manifest) : world(world) {
  int64_t transfers = 0;
  for (const Report::Call &call : manifest.report.calls)
    if (call.op == "send" || call.op == "recv")
      transfers += call.bytes / world.messageBytes + 1;
  queue.reserve(2 * manifest.report.calls.size() + Piece::window);
  leftInLaunch.reserve(queue.capacity());
  pieces.reserve(Piece::window);
  while (std::ssize(pieces) < Piece::window)
    pieces.emplace_back(world, bounceBuffers, manifest.replicas, transfers);
}

void Pipeline::connect(const Manifest &manifest) {
  while (teams.size() < manifest.communicators.size())
    teams.push_back(&world.teamOf(manifest.communicators[teams.size()]));
}

int64_t Pipeline::add(std::span<const Call> calls) {
  if (queue.size() + calls.size() > queue.capacity()) {
    queue.erase(queue.begin(), queue.begin() + next);
    leftInLaunch.erase(leftInLaunch.begin(), leftInLaunch.begin() + next);
    next = 0;
  }
  for (const Call &call : calls)
    if (call.sendBlocks.run != 0 || call.recvBlocks.run != 0)
      fail(call.describe(), ": expected contiguous blocks on MPI");
  // A launch's sends and receives may depend on each other, so they come first
  // and are one piece, whatever the window.
  std::ranges::copy_if(calls, std::back_inserter(queue), &Call::isPointToPoint);
  std::ranges::remove_copy_if(calls, std::back_inserter(queue),
                              &Call::isPointToPoint);
  for (int64_t left = std::ssize(calls); left > 0; --left)
    leftInLaunch.push_back(left);
  return added += std::ssize(calls);
}

/// Returns the number of calls that have now been started in full.
int64_t Pipeline::fill(Piece &free, std::span<const Call> calls) {
  int64_t count = 0;
  for (; count < std::ssize(calls) && calls[count].isPointToPoint(); ++count)
    free.startTransfer(calls[count], *teams[calls[count].communicator]);
  const Call &call = calls.front();
  Team &team = *teams[call.communicator];
  if (count == 0 && calls.size() > 1)
    count = free.startBundle(calls, team);
  if (count > 0)
    return count;

  int64_t bytes = call.count * call.elementBytes();
  if (bytes > 0)
    offset += free.startCollective(call, team, offset);
  if (offset < bytes)
    return 0;
  offset = 0;
  return 1;
}

void Pipeline::startPiece() {
  Piece &free = piece(newest);
  free.clear();
  int64_t count =
      fill(free, std::span(queue).subspan(next, leftInLaunch[next]));
  next += count;
  completes[newest++ % Piece::window] = started += count;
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

std::span<const Piece::Message> Pipeline::pendingMessages() {
  return oldest < newest ? piece(oldest).pollMessages()
                         : std::span<const Piece::Message>();
}

} // namespace shoal::runtime
