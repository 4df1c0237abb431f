#include "Gil.h"

#include "Executable.h"
#include "Runtime/Image/Naming.h"
#include "Sessions.h"
#include "Spread.h"
#include "shoal/Runtime/Device/Registry.h"
#include "shoal/Runtime/Error.h"

namespace shoal::python {

using namespace runtime;

Devices place(const std::string &backend, int64_t replicas,
              std::vector<int> chosen) {
  if (replicas < 1 || replicas > maxReplicas)
    fail("expected 1 to ", maxReplicas, " replicas, but got ", replicas);
  WithoutGil unlocked;
  bool usesGpus = findBackend(backend).usesGpus;
  if (usesGpus)
    checkGpusUsable();
  SessionOptions options{.devices = std::move(chosen)};
  options.processes = findProcesses(backend, replicas, options.timeout);
  std::vector<Place> places;
  auto choose = [&](auto &&...) {
    places = placeReplicas(backend, replicas, options);
  };
  if (usesGpus && options.processes)
    together("chooses a GPU", choose);
  else
    choose();
  return toDevices(places, options.processes);
}

Executable::Executable(Image compiled, SessionOptions options)
    : image(std::move(compiled)), options(std::move(options)) {
  const Signature &signature = image.manifest.signature;
  int64_t replicas = image.manifest.replicas;
  for (bool isChunk : findChunks(signature))
    chunks.push_back(isChunk ? std::make_shared<Chunk>(
                                   Chunk{signature.bufferBytes[chunks.size()]})
                             : nullptr);
  contents.resize(chunks.size());
  holdsResult.resize(chunks.size());
  auto layOut = [&](const Tensor &tensor) {
    return std::make_shared<Layout>(tensor, replicas, chunks[tensor.buffer]);
  };

  for (const Tensor &argument : signature.arguments) {
    contents[argument.buffer].push_back(argumentNames.size());
    argumentNames.push_back(concat("argument '", argument.name, "'"));
    argumentLayouts.push_back(chunks[argument.buffer] ? layOut(argument)
                                                      : nullptr);
  }
  for (const Tensor &result : signature.results) {
    resultLayouts.push_back(layOut(result));
    isAlias.push_back(
        !chunks[result.buffer] &&
        (holdsResult[result.buffer] || !contents[result.buffer].empty()));
    holdsResult[result.buffer] = true;
  }
  for (const Tensor &argument : signature.arguments)
    if (argument.next) {
      isAlias[*argument.next] = false;
      hasState = true;
    }
}

Executable::~Executable() {
  WithoutGil unlocked;
  endSessions(this);
}

Storage Executable::model(size_t position) const {
  return {nullptr, argumentLayouts.at(position), " or never had a value"};
}

bool Executable::isInPlace(std::span<Storage *const> arguments,
                           size_t buffer) const {
  Storage *first = arguments[contents[buffer].front()];
  if (!first || !first->recover() ||
      first->memory->bytes() != chunks[buffer]->bytes)
    return false;
  return std::ranges::all_of(contents[buffer], [&](size_t position) {
    Storage *given = arguments[position];
    return given && given->recover() && given->memory == first->memory &&
           given->packing &&
           given->packing->storage() == argumentLayouts[position]->storage();
  });
}

static void checkCount(std::span<Storage *const> arguments, size_t expected) {
  if (arguments.size() != expected)
    fail("expected ", expected, " arguments, but got ", arguments.size());
}

Executable::Moved
Executable::pack(std::span<Storage *const> arguments, const Devices &devices,
                 const std::function<void(size_t, Storage &)> &fill) const {
  checkCount(arguments, argumentNames.size());
  Moved moved;
  Packer packer;
  for (size_t buffer = 0; buffer < chunks.size(); ++buffer) {
    if (!chunks[buffer] || contents[buffer].empty() ||
        isInPlace(arguments, buffer))
      continue;
    for (size_t position : contents[buffer]) {
      Storage *given = arguments[position];
      Storage source = given ? given->get(argumentNames[position]) : Storage();
      Storage &packed = moved.emplace_back(position, Storage()).second;
      {
        WithoutGil unlocked;
        packed = packer.allocate(argumentLayouts[position], devices);
        if (given)
          copyArray(source, packed);
      }
      if (!given)
        fill(position, packed);
      // An array that the step only reads moves in, and is in place next time.
      // One that another program has packed in its own way stays there,
      // as does one that is also another argument.
      else if (!holdsResult[buffer] &&
               std::ranges::count(arguments, given) == 1 &&
               (!source.packing || mapOf(source) == mapOf(packed)) &&
               given->memory == source.memory)
        *given = packed;
    }
  }
  return moved;
}

Executable::Buffers
Executable::bind(std::span<Storage *const> arguments) const {
  checkCount(arguments, argumentNames.size());
  Buffers buffers(chunks.size());
  for (size_t buffer = 0; buffer < buffers.size(); ++buffer) {
    if (contents[buffer].empty())
      continue;
    size_t first = contents[buffer].front();
    if (!arguments[first])
      fail("expected an array as ", argumentNames[first], ", but got None");
    buffers[buffer] = arguments[first]->get(argumentNames[first]);
    if (!chunks[buffer])
      continue;
    if (!isInPlace(arguments, buffer))
      fail("expected ", argumentNames[first],
           " and the arrays that are packed "
           "with it to be in place, but another call has taken one");
    buffers[buffer].packing = nullptr;
  }
  return buffers;
}

/// Whether kernels can read a packed array where it lies.
static bool isReadable(const Layout &packing) {
  return !packing.storage().isSharded() &&
         packing.offset % bufferAlignment == 0;
}

/// Makes the results' buffers, and copies of what cannot be used where it is.
/// The call itself has `ownReferences` to each buffer that is state.
void Executable::complete(Buffers &buffers,
                          std::span<const int64_t> ownReferences,
                          const Devices &devices) const {
  const Signature &signature = image.manifest.signature;
  for (size_t i = 0; i < buffers.size(); ++i) {
    Storage &buffer = buffers[i];
    int64_t bytes = signature.bufferBytes[i];
    if (!buffer.memory) {
      buffer.memory = std::make_shared<Memory>(bytes, devices);
      continue;
    }
    const Tensor &argument = signature.arguments[contents[i].front()];
    if ((buffer.packing ? buffer.packing->localBytes()
                        : buffer.memory->bytes()) != bytes ||
        buffer.memory->devices() != devices)
      fail(describe("argument", argument), ": expected ", bytes,
           " bytes on each of the program's devices");
    if (buffer.packing && (holdsResult[i] || !isReadable(*buffer.packing)))
      buffer = unpack(buffer);
    else if (argument.next && buffer.memory.use_count() > ownReferences[i])
      buffer.memory = buffer.memory->copy();
  }
}

std::vector<Storage> Executable::collect(const Buffers &buffers) const {
  std::vector<Storage> results(resultLayouts.size());
  for (size_t i = 0; i < results.size(); ++i) {
    const auto &memory =
        buffers[image.manifest.signature.results[i].buffer].memory;
    results[i].memory = isAlias[i] ? memory->copy() : memory;
    results[i].isNew = false;
    results[i].producer = this;
    if (resultLayouts[i]->chunk)
      results[i].packing = resultLayouts[i];
  }
  for (size_t i = 0; i < results.size(); ++i)
    resultLayouts[i]->clearPadding(*results[i].memory);
  return results;
}

} // namespace shoal::python
