#include "Runtime/CAPI/PlainBuffers.h"

#include "Runtime/Array/BufferAssignment.h"
#include "Runtime/Processes/Processes.h"

namespace shoal::runtime {

PlainBuffers::PlainBuffers(const Signature &packed)
    : packed(packed), plain(packed), numbers(packed.bufferBytes.size(), -1) {
  std::vector<bool> isChunk = findChunks(packed);
  plain.bufferBytes.clear();
  auto add = [&](int64_t bytes) {
    plain.bufferBytes.push_back(bytes);
    return std::ssize(plain.bufferBytes) - 1;
  };
  auto numberOf = [&](size_t buffer) {
    if (numbers[buffer] < 0 && !isChunk[buffer])
      numbers[buffer] = add(packed.bufferBytes[buffer]);
    return numbers[buffer];
  };
  auto assign = [&](Tensor &tensor, const Tensor *state) {
    static_cast<Layout &>(tensor) = tensor.unpacked();
    tensor.buffer = state                    ? state->buffer
                    : isChunk[tensor.buffer] ? add(tensor.bytes())
                                             : numberOf(tensor.buffer);
  };
  std::vector<const Tensor *> states(plain.results.size());
  for (Tensor &argument : plain.arguments) {
    assign(argument, nullptr);
    if (argument.next)
      states[*argument.next] = &argument;
  }
  for (size_t i = 0; i < states.size(); ++i)
    assign(plain.results[i], states[i]);
  // A lowered program may have a buffer that holds no tensor.
  for (size_t buffer = 0; buffer < numbers.size(); ++buffer)
    numberOf(buffer);
}

void PlainBuffers::run(Session &session, Processes *processes,
                       std::span<const std::vector<void *>> buffers,
                       int64_t steps) {
  std::span<const Place> places = session.places();
  Devices devices = toDevices(places, processes);
  int64_t first = firstReplica(processes);
  // Adopting a GPU's memory waits for the work that the caller queued there.
  for (Place place : places)
    if (!place.isHost())
      Buffer::adopt(nullptr, 0, place, nullptr);

  std::vector<std::vector<void *>> addresses(places.size());
  for (int64_t i = 0; i < std::ssize(numbers); ++i) {
    if (numbers[i] < 0 && !chunks[i])
      chunks[i] = std::make_shared<Memory>(
          Memory::allocate(packed.bufferBytes[i], devices));
    for (int64_t id = 0; id < std::ssize(places); ++id)
      addresses[id].push_back(numbers[i] < 0 ? (*chunks[i])[first + id].data()
                                             : buffers[id][numbers[i]]);
  }

  auto arrayOf = [&](const Tensor &tensor, std::shared_ptr<Memory> memory) {
    std::shared_ptr<const PieceMap> &map = maps[&tensor];
    if (!map)
      map =
          std::make_shared<PieceMap>(PieceMap::of(tensor, std::ssize(devices)));
    return Array{map, std::move(memory)};
  };
  auto borrow = [&](const Tensor &tensor) {
    Memory memory{tensor.bytes(), devices, std::vector<Buffer>(devices.size())};
    for (int64_t id = 0; id < std::ssize(places); ++id)
      memory.buffers[first + id] = Buffer::adopt(
          buffers[id][tensor.buffer], memory.bytes, places[id], nullptr);
    return arrayOf(tensor, std::make_shared<Memory>(std::move(memory)));
  };
  auto together = [&](std::string_view, const auto &work) {
    processes->guard([&] { work(*processes); });
  };

  // The caller may have written to any of its buffers since the last job.
  std::vector<NewArgument> newArguments;
  for (int64_t i = 0; const Tensor &argument : packed.arguments) {
    Array array;
    if (numbers[argument.buffer] < 0) {
      array = arrayOf(argument, chunks[argument.buffer]);
      array.copyFrom(borrow(plain.arguments[i]), together);
    }
    newArguments.push_back({i++, array.digest});
  }
  Job job;
  job.steps = steps;
  job.buffers = addresses;
  if (processes)
    job.newArguments = newArguments;
  session.run(job);
  for (size_t i = 0; i < packed.results.size(); ++i)
    if (const Tensor &result = packed.results[i]; numbers[result.buffer] < 0)
      borrow(plain.results[i])
          .copyFrom(arrayOf(result, chunks[result.buffer]), together);
}

} // namespace shoal::runtime
