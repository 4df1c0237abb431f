#include "Gil.h"

#include "Executable.h"
#include "Runner/Naming.h"
#include "Sessions.h"
#include "shoal/Runtime/Error.h"

namespace shoal::python {

using namespace runtime;

static Devices toDevices(std::span<const Place> places) {
  Devices devices(places.size());
  std::ranges::transform(places, devices.begin(), &Place::gpu);
  return devices;
}

Devices place(const std::string &backend, int64_t replicas,
              std::vector<int> chosen) {
  if (replicas < 1 || replicas > maxReplicas)
    fail("expected 1 to ", maxReplicas, " replicas, but got ", replicas);
  WithoutGil unlocked;
  if (backend == "nccl")
    checkGpusUsable();
  return toDevices(
      placeReplicas(backend, replicas, {.devices = std::move(chosen)}));
}

Executable::Executable(Image compiled, SessionOptions options)
    : image(std::move(compiled)), options(std::move(options)) {
  const Signature &signature = image.manifest.signature;
  std::vector<bool> taken(signature.bufferBytes.size());
  for (const Tensor &argument : signature.arguments) {
    argumentNames.push_back(concat("argument '", argument.name, "'"));
    taken[argument.buffer] = true;
  }
  for (const Tensor &result : signature.results) {
    const Layout &layout =
        resultLayouts.emplace_back(result, image.manifest.replicas);
    if (layout.localBytes() != signature.bufferBytes[result.buffer])
      fail(describe("result", result), ": expected it to fill its buffer");
    isAlias.push_back(taken[result.buffer]);
    taken[result.buffer] = true;
  }
  for (const Tensor &argument : signature.arguments)
    if (argument.next)
      isAlias[*argument.next] = false;
}

Executable::~Executable() {
  WithoutGil unlocked;
  endSessions(this);
}

Executable::Buffers
Executable::bind(std::span<Storage *const> arguments) const {
  const Signature &signature = image.manifest.signature;
  if (arguments.size() != signature.arguments.size())
    fail("expected ", signature.arguments.size(), " arguments, but got ",
         arguments.size());
  Buffers buffers(signature.bufferBytes.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!arguments[i])
      fail("expected an array as ", argumentNames[i], ", but got None");
    buffers[signature.arguments[i].buffer] =
        arguments[i]->get(argumentNames[i]);
  }
  return buffers;
}

/// Makes the results' buffers, and a copy of state that something else reads.
void Executable::complete(Buffers &buffers, Session &session) const {
  const Signature &signature = image.manifest.signature;
  Devices devices = toDevices(session.places());
  for (const Tensor &argument : signature.arguments) {
    std::shared_ptr<Memory> &memory = buffers[argument.buffer];
    int64_t bytes = signature.bufferBytes[argument.buffer];
    if (memory->bytes() != bytes || memory->devices() != devices)
      fail(describe("argument", argument), ": expected ", bytes,
           " bytes on each of the program's devices");
    // The other reference is the one that a failure restores the state from.
    if (argument.next && memory.use_count() > 2)
      memory = memory->copy();
  }
  for (size_t i = 0; i < buffers.size(); ++i)
    if (!buffers[i])
      buffers[i] = std::make_shared<Memory>(signature.bufferBytes[i], devices);
}

std::vector<Storage> Executable::collect(const Buffers &buffers) const {
  std::vector<Storage> results(resultLayouts.size());
  for (size_t i = 0; i < results.size(); ++i) {
    const auto &memory = buffers[image.manifest.signature.results[i].buffer];
    results[i].memory = isAlias[i] ? memory->copy() : memory;
  }
  for (size_t i = 0; i < results.size(); ++i)
    resultLayouts[i].clearPadding(*results[i].memory);
  return results;
}

std::vector<Storage>
Executable::run(std::span<Storage *const> arguments) const {
  const Signature &signature = image.manifest.signature;
  Buffers buffers = bind(arguments);
  std::vector<std::pair<Storage *, std::shared_ptr<Memory>>> states;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (signature.arguments[i].next && arguments[i]->memory) {
      states.emplace_back(arguments[i], arguments[i]->memory);
      arguments[i]->giveUp();
    }
  }

  bool begun = false;
  try {
    WithoutGil unlocked;
    if (image.manifest.backend == "nccl")
      checkGpusUsable();
    Lease lease(this, image, options);
    complete(buffers, lease.session());
    std::vector<std::vector<void *>> addresses(image.manifest.replicas);
    for (size_t replica = 0; replica < addresses.size(); ++replica) {
      addresses[replica].reserve(buffers.size());
      for (const std::shared_ptr<Memory> &memory : buffers)
        addresses[replica].push_back((*memory)[replica].data());
    }
    Job job;
    job.buffers = addresses;
    job.interrupted = [&] { return unlocked.signalRaises(); };
    begun = true;
    lease.session().run(job);
    return collect(buffers);
  } catch (...) {
    for (auto &[storage, memory] : states) {
      if (begun)
        storage->fate = " to a step that failed or was interrupted, and may "
                        "have been partly updated; restore it from a copy";
      else
        storage->memory = std::move(memory);
    }
    throw;
  }
}

} // namespace shoal::python
