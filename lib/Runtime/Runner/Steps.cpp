#include "Runner/Steps.h"

#include "Runner/ProgressLine.h"

namespace shoal::runtime {

void takeSteps(const Manifest &manifest, int64_t steps, Session &session,
               Storage &storage, Inputs &inputs, Outputs *outputs,
               Checkpoint *checkpoint) {
  int64_t done = checkpoint ? checkpoint->resumedStep() : 0;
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
      inputs.loadStep(storage, replica, done + step);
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

  while (done < steps) {
    job.steps = checkpoint ? checkpoint->stepsToNext(done) : steps;
    session.run(job);
    done += job.steps;
    if (checkpoint)
      checkpoint->save(storage, done);
    if (progress)
      progress->update();
  }
  progress.reset();

  if (outputs)
    return outputs->finish(storage);
  for (const Tensor &result : results)
    if (!result.stream)
      storage.gather(result, Storage::From::All, nullptr);
}

} // namespace shoal::runtime
