#include "Runner/PlainBuffers.h"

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

void PlainBuffers::run(Session &session,
                       std::span<const std::vector<void *>> buffers,
                       int64_t steps) {
  std::span<const Place> places = session.places();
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

  auto move = [&](const Tensor &tensor, const Tensor &alone, bool packs) {
    if (!isChunk[tensor.buffer])
      return;
    StorageMap inChunk(tensor), whole(alone);
    for (size_t replica = 0; replica < places.size(); ++replica) {
      Buffer own = Buffer::adopt(buffers[replica][alone.buffer],
                                 whole.tensorBytes(), places[replica], nullptr);
      (packs ? whole : inChunk)
          .planCopies(
              packs ? inChunk : whole, replica,
              [&](int64_t source, int64_t from, int64_t to, int64_t bytes) {
                Buffer &chunk = chunks[source][tensor.buffer];
                (packs ? chunk : own)
                    .copyFrom(to, packs ? own : chunk, from, bytes);
              });
    }
  };
  for (size_t i = 0; i < plain.arguments.size(); ++i)
    move(packed.arguments[i], plain.arguments[i], /*packs=*/true);
  Job job;
  job.steps = steps;
  job.buffers = addresses;
  session.run(job);
  for (size_t i = 0; i < plain.results.size(); ++i)
    move(packed.results[i], plain.results[i], /*packs=*/false);
}

} // namespace shoal::runtime
