#include "Runtime/Cli/Steps.h"

#include "Runtime/Cli/InputComparison.h"
#include "Runtime/Cli/ProgressLine.h"
#include "Support/Signals.h"
#include "shoal/Runtime/Error.h"

namespace shoal::runtime {

/// All processes come here together.
[[noreturn]] static void failInterrupted(const Checkpoint &checkpoint,
                                         int64_t done, Processes *processes) {
  std::string message = done == 0
                            ? "interrupted before the first step"
                            : concat("interrupted after step ", done,
                                     ", which '", checkpoint.path(),
                                     "' holds; run the same command to resume");
  if (processes)
    processes->end(message);
  fail(message);
}

void takeSteps(const Manifest &manifest, int64_t steps, Session &session,
               Storage &storage, Inputs &inputs, Outputs *outputs,
               Checkpoint *checkpoint, Processes *processes) {
  int64_t done = checkpoint ? checkpoint->resumedStep() : 0;
  std::optional<InputComparison> comparison;
  if (processes)
    comparison.emplace(manifest, inputs, *processes, done, steps);
  if (checkpoint)
    checkpoint->checkInputs(inputs, storage);
  inputs.loadOnce(storage, /*resumes=*/done > 0);
  if (checkpoint)
    checkpoint->restore(storage);

  const std::vector<Tensor> &results = manifest.signature.results;
  bool hasStreams = std::ranges::any_of(results, &Tensor::stream);
  std::unique_ptr<ProgressLine> progress;
  if (outputs && steps > 1 && ProgressLine::isWanted())
    progress = std::make_unique<ProgressLine>(done, steps);

  // Each job counts its steps from 0.
  Job job;
  job.buffers = storage.buffers();
  job.keepsBuffers = true;
  job.uploads = storage.uploads();
  job.downloads = storage.downloads();
  if (inputs.hasStreams())
    job.beforeStep = [&](int64_t replica, int64_t step) {
      if (comparison)
        comparison->reach(done + step);
      inputs.loadStep(storage, replica, done + step);
      if (checkpoint)
        checkpoint->noteStep(storage, replica, done + step);
    };
  if (hasStreams || progress)
    job.afterStep = [&](int64_t replica, int64_t step) {
      for (int64_t arrived : storage.gatherStreams(replica))
        if (outputs)
          outputs->takeStep(storage, arrived, done + step);
      if (progress && replica == 0)
        progress->reach(done + step + 1);
    };
  if (progress)
    job.interrupted = [&] {
      progress->update();
      return false;
    };

  // Without a checkpoint there is nothing that a signal should wait for.
  std::optional<HeldSignals> signals;
  if (checkpoint)
    job.stop = &signals.emplace(/*isLaunched=*/processes != nullptr).haveCome();

  while (done < steps) {
    job.steps = checkpoint ? checkpoint->stepsToNext(done) : steps;
    // After a signal, the next job takes no step. So no process ends, which
    // would make the launcher end the rest, before process 0 has saved.
    int64_t taken = session.run(job);
    if (taken == 0 && checkpoint)
      failInterrupted(*checkpoint, done, processes);
    done += taken;
    if (checkpoint)
      checkpoint->save(storage, done);
    if (progress)
      progress->update();
  }
  progress.reset();
  // Signals are held until process 0 has made the last save, too.
  if (checkpoint && processes)
    processes->barrier();

  if (outputs)
    return outputs->finish(storage);
  for (const Tensor &result : results)
    if (!result.stream)
      storage[result].sendPieces(*processes, Array::From::All);
}

} // namespace shoal::runtime
