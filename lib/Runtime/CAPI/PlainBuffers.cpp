#include "Runtime/CAPI/PlainBuffers.h"

#include "Runtime/Array/Digest.h"
#include "Runtime/Processes/Processes.h"

namespace shoal::runtime {

PlainBuffers::PlainBuffers(const Signature &packed)
    : packed(packed), plain(packed), isChunk(findChunks(packed)),
      numbers(isChunk.size(), -1) {
  plain.bufferBytes.clear();
  auto assign = [&](Tensor &tensor) {
    int64_t &number = numbers[tensor.buffer];
    if (isChunk[tensor.buffer] || number < 0) {
      number = std::ssize(plain.bufferBytes);
      plain.bufferBytes.push_back(StorageMap(tensor).tensorBytes());
    }
    tensor.buffer = number;
    tensor.offset = tensor.shardBytes = 0;
    tensor.shardedOver.clear();
  };
  std::vector<const Tensor *> states(plain.results.size());
  for (Tensor &argument : plain.arguments) {
    assign(argument);
    if (argument.next)
      states[*argument.next] = &argument;
  }
  for (size_t i = 0; i < states.size(); ++i) {
    Tensor &result = plain.results[i];
    if (!states[i]) {
      assign(result);
      continue;
    }
    result.buffer = states[i]->buffer;
    result.offset = result.shardBytes = 0;
    result.shardedOver.clear();
  }
  // A lowered program may have a buffer that holds no tensor.
  for (size_t buffer = 0; buffer < numbers.size(); ++buffer)
    if (numbers[buffer] < 0 && !isChunk[buffer]) {
      numbers[buffer] = std::ssize(plain.bufferBytes);
      plain.bufferBytes.push_back(packed.bufferBytes[buffer]);
    }
}

Buffer PlainBuffers::borrow(const Tensor &tensor, int64_t localId) const {
  return Buffer::adopt(given[localId][tensor.buffer],
                       plain.bufferBytes[tensor.buffer], places[localId],
                       nullptr);
}

void PlainBuffers::pack(int64_t first) {
  for (size_t i = 0; i < packed.arguments.size(); ++i) {
    const Tensor &tensor = packed.arguments[i];
    if (!isChunk[tensor.buffer])
      continue;
    StorageMap map(tensor);
    for (int64_t localId = 0; localId < std::ssize(places); ++localId) {
      StorageMap::Part part = map.partOf(first + localId);
      chunks[localId][tensor.buffer].copyFrom(
          part.offset, borrow(plain.arguments[i], localId), part.begin,
          part.bytes);
    }
  }
}

void PlainBuffers::unpack(int64_t buffer, Processes *processes) {
  int64_t first = firstReplica(processes), shard = packed.bufferBytes[buffer];
  Buffer allShards;
  for (size_t i = 0; i < packed.results.size(); ++i) {
    if (packed.results[i].buffer != buffer)
      continue;
    StorageMap map(packed.results[i]);
    if (processes && map.isSharded() && !allShards.data()) {
      allShards = Buffer(shard * processes->size);
      allShards.copyFrom(shard * first, chunks[0][buffer], 0, shard);
      processes->guard([&] {
        processes->exchange(std::span(allShards.data(), allShards.size()));
      });
    }
    for (int64_t localId = 0; localId < std::ssize(places); ++localId) {
      Buffer whole = borrow(plain.results[i], localId);
      map.planCopies(
          StorageMap(whole.size()), first + localId,
          [&](int64_t source, int64_t from, int64_t to, int64_t bytes) {
            if (allShards.data())
              whole.copyFrom(to, allShards, source * shard + from, bytes);
            else
              whole.copyFrom(to, chunks[source - first][buffer], from, bytes);
          });
    }
  }
}

/// The caller may have written to any of its buffers since the last job.
std::vector<NewArgument> PlainBuffers::listNewArguments() const {
  std::vector<NewArgument> newArguments;
  for (int64_t i = 0; i < std::ssize(packed.arguments); ++i) {
    NewArgument &entry = newArguments.emplace_back(NewArgument{i});
    if (!packed.arguments[i].shardedOver.empty())
      entry.digest = digestBuffer(borrow(plain.arguments[i], 0));
  }
  return newArguments;
}

void PlainBuffers::run(Session &session, Processes *processes,
                       std::span<const std::vector<void *>> buffers,
                       int64_t steps) {
  places = session.places();
  given = buffers;
  // Adopting a GPU's memory waits for the work that the caller queued there.
  for (Place place : places)
    if (!place.isHost())
      Buffer::adopt(nullptr, 0, place, nullptr);

  chunks.resize(places.size());
  std::vector<std::vector<void *>> addresses(places.size());
  for (size_t replica = 0; replica < places.size(); ++replica) {
    chunks[replica].resize(isChunk.size());
    for (size_t i = 0; i < isChunk.size(); ++i) {
      Buffer &chunk = chunks[replica][i];
      if (isChunk[i] && !chunk.data())
        chunk = Buffer(packed.bufferBytes[i], places[replica]);
      addresses[replica].push_back(isChunk[i] ? chunk.data()
                                              : buffers[replica][numbers[i]]);
    }
  }

  pack(firstReplica(processes));
  Job job;
  job.steps = steps;
  job.buffers = addresses;
  std::vector<NewArgument> newArguments =
      processes ? listNewArguments() : std::vector<NewArgument>();
  job.newArguments = newArguments;
  session.run(job);
  for (int64_t buffer = 0; buffer < std::ssize(isChunk); ++buffer)
    if (isChunk[buffer])
      unpack(buffer, processes);
}

} // namespace shoal::runtime
