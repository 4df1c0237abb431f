#include "Nccl/Submit.h"

namespace shoal::sim {
namespace {

/// A group's calls on one communicator.
struct Batch {
  CommunicatorPtr communicator;
  std::vector<Call> calls = {};
  std::vector<Stream *> streams = {};

  const Capture *capture() const { return streams[0]->end.capture.get(); }
};

std::vector<Batch> batchesOf(const std::vector<Member> &members) {
  std::vector<Batch> batches;
  for (const auto &[communicator, call, stream] : members) {
    auto batch = std::ranges::find(batches, communicator, &Batch::communicator);
    if (batch == batches.end())
      batch = batches.insert(batch, {communicator});
    batch->calls.push_back(call);
    if (!std::ranges::count(batch->streams, stream))
      batch->streams.push_back(stream);
    if (stream->end.capture.get() != batch->capture() ||
        !batch->capture() != !batches[0].capture())
      throw Failure{ncclInvalidUsage,
                    "the streams of a group are not all captured alike"};
  }
  return batches;
}

/// Pairs a rank's sends to itself with their receives. A pair that shares its
/// buffer does nothing.
void pairSelfTransfers(Batch &batch) {
  int rank = batch.communicator->link.rank;
  std::vector<Call *> sends, receives;
  for (Call &call : batch.calls)
    if (call.isTransfer() && call.root == rank)
      (call.kind == Kind::Send ? sends : receives).push_back(&call);
  if (sends.size() != receives.size())
    throw Failure{ncclInvalidUsage,
                  "a send to self needs its receive in the same group"};
  for (size_t i = 0; i < sends.size(); ++i) {
    requireMatch(*receives[i], rank, *sends[i], rank);
    if (sends[i]->input.begin != receives[i]->output.begin)
      continue;
    sends[i]->count = receives[i]->count = 0;
    sends[i]->input = receives[i]->output = {};
  }
}

/// A call may block until its peers make theirs, so a thread that made one must
/// not be the one to make theirs later.
void requireGrouped(const Batch &batch, uint64_t thread, uint64_t group) {
  Communicator &own = *batch.communicator;
  if (std::ranges::all_of(batch.calls, &Call::isTransfer))
    return;
  for (const CommunicatorPtr &peer : liveCommunicators())
    if (peer->link.identity == own.link.identity && own.isBlocking &&
        peer->lastThread == thread && peer->lastGroup != group &&
        peer->collectives > own.collectives)
      violation("one thread drives several ranks without a group");
  own.lastThread = thread;
  own.lastGroup = group;
  ++own.collectives;
}

} // namespace

void submitGroup(const std::vector<Member> &members, uint64_t thread) {
  static uint64_t group = 0;
  ++group;
  std::vector<Batch> batches = batchesOf(members);
  std::vector<Call> all;
  for (Batch &batch : batches) {
    pairSelfTransfers(batch);
    requireGrouped(batch, thread, group);
    all.insert(all.end(), batch.calls.begin(), batch.calls.end());
  }
  requireIndependent(all);

  for (Batch &batch : batches) {
    if (batch.capture())
      for (Call &call : batch.calls)
        call.capture = call.isTransfer() ? 1 : ++batch.communicator->captures;
    Stream &first = *batch.streams[0];
    for (Stream *other : std::span(batch.streams).subspan(1))
      first.wait(other->mark());
    first.enqueue(makeLaunch(batch.communicator, batch.calls));
    for (Stream *other : std::span(batch.streams).subspan(1))
      other->wait(first.mark());
  }
}

} // namespace shoal::sim
