/// \file
/// Takes a step so that the caller's state is whole afterwards: as it was, or
/// as the step has left it.

#include "Gil.h"

#include "Executable.h"
#include "Fork.h"
#include "Sessions.h"
#include "Signals.h"
#include "Spread.h"
#include "shoal/Runtime/Device/Registry.h"
#include "shoal/Support/OutputFiles.h"

namespace shoal::python {

using namespace runtime;

/// Runs without the interpreter's lock.
Executable::Results Executable::step(Buffers &buffers,
                                     std::span<const int64_t> ownReferences,
                                     std::span<const NewArgument> newArguments,
                                     Processes *processes, bool &begun) const {
  OutputFiles files;
  const OutputFile *trace =
      options.trace.empty() ? nullptr : &files.add(options.trace);
  std::optional<Lease> lease;
  auto take = [&](auto &&...) {
    lease.emplace(this, image, options, processes);
  };
  if (!processes || !findBackend(image.manifest.backend).usesGpus)
    take();
  else
    tryTogether("calls a program on GPUs", take);
  if (!lease)
    return std::nullopt;
  Session &session = lease->session();
  std::span<const Place> places = session.places();
  complete(buffers, ownReferences, toDevices(places, processes));
  std::vector<std::vector<void *>> addresses(places.size());
  for (size_t localId = 0; localId < addresses.size(); ++localId) {
    addresses[localId].reserve(buffers.size());
    for (const Storage &buffer : buffers)
      addresses[localId].push_back(
          (*buffer.memory)[firstReplica(processes) + localId].data() +
          (buffer.packing ? buffer.packing->offset : 0));
  }
  Job job;
  job.buffers = addresses;
  job.newArguments = newArguments;
  job.interrupted = signalRaises;
  job.keepsBuffers = true;
  if (processes) {
    // They first compare what they share.
    job.beforeStep = [&](int64_t, int64_t) { begun = true; };
    if (!poolSignals([&](int &signal) {
          job.signal = &signal;
          session.run(job);
        }))
      return std::nullopt;
  } else {
    begun = true;
    session.run(job);
  }
  // Of several processes, only the first has anything to write.
  if (std::string text = trace ? session.takeTrace() : ""; !text.empty()) {
    trace->write(text);
    files.commit();
  }
  return collect(buffers);
}

Executable::Results Executable::attempt(std::span<Storage *const> arguments,
                                        Processes *processes) const {
  const Signature &signature = image.manifest.signature;
  Buffers buffers = bind(arguments);
  std::vector<std::pair<Storage *, std::shared_ptr<Memory>>> states;
  std::vector<int64_t> ownReferences(buffers.size(), 1);
  std::vector<NewArgument> newArguments;
  for (int64_t i = 0; i < std::ssize(arguments); ++i) {
    if (processes && arguments[i]->isNew)
      newArguments.push_back({i, arguments[i]->digest});
    if (signature.arguments[i].next && arguments[i]->memory) {
      states.emplace_back(arguments[i], arguments[i]->memory);
      ++ownReferences[signature.arguments[i].buffer];
      arguments[i]->giveUp();
    }
  }
  auto restore = [&] {
    for (auto &[storage, memory] : states)
      storage->memory = std::move(memory);
  };

  bool begun = false;
  Results results;
  try {
    WithoutGil unlocked;
    results = step(buffers, ownReferences, newArguments, processes, begun);
  } catch (...) {
    if (!begun) {
      restore();
      throw;
    }
    // MPI keeps the messages of a failed step, and the script may yet call it.
    if (processes)
      perProcess<std::list<Buffers>>().push_back(buffers);
    for (const auto &state : states)
      state.first->fate = " to a step that failed or was interrupted, and may "
                          "have been partly updated; restore it from a copy";
    throw;
  }
  if (!results) {
    restore();
    return std::nullopt;
  }
  for (const NewArgument &entry : newArguments) {
    arguments[entry.argument]->isNew = false;
    arguments[entry.argument]->digest.reset();
  }
  return results;
}

void Executable::handOver(std::span<Storage *const> arguments,
                          std::span<Storage> results,
                          uint64_t interruptionsBefore) const {
  for (size_t i = 0; i < arguments.size(); ++i) {
    std::optional<int64_t> next = image.manifest.signature.arguments[i].next;
    if (!next)
      continue;
    Storage &result = results[*next];
    result.producer = nullptr;
    std::shared_ptr<Handover> handover = result.memory->handover.lock();
    if (!handover) {
      handover = std::make_shared<Handover>(Handover{
          result.memory, result.packing != nullptr, interruptionsBefore});
      result.memory->handover = handover;
    }
    arguments[i]->handover = std::move(handover);
  }
}

/// Whether the caller carries a result from step to step beside the state.
bool Executable::carries(std::span<Storage *const> arguments) const {
  for (size_t i = 0; i < arguments.size(); ++i)
    if (!image.manifest.signature.arguments[i].next &&
        arguments[i]->producer == this)
      return true;
  return false;
}

std::vector<Storage> Executable::run(std::span<Storage *const> arguments,
                                     bool lags) const {
  const Manifest &manifest = image.manifest;
  const BackendInfo &backend = findBackend(manifest.backend);
  // Nothing is lost if such a step stops at once.
  if (!hasState && backend.processes == ProcessModel::Single &&
      !backend.usesGpus)
    return attempt(arguments, nullptr).value_or(std::vector<Storage>());

  if (backend.usesGpus)
    checkGpusUsable();
  // This does not wait, as `place` has joined them.
  Processes *processes =
      findProcesses(manifest.backend, manifest.replicas, options.timeout);

  Results results;
  {
    SignalHold hold;
    if (!processes)
      hold.release();
    uint64_t before = 0;
    while (!results) {
      runHandlers();
      before = interruptions();
      results = attempt(arguments, processes);
    }
    handOver(arguments, *results, before);
    // The handover cannot bring all that the caller keeps to the same step.
    if (hasState && (lags || carries(arguments)))
      hold.linger();
  }
  runHandlers();
  return std::move(*results);
}

} // namespace shoal::python
