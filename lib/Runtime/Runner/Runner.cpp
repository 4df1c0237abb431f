#include "Runner/Benchmark.h"
#include "Runner/Inputs.h"
#include "Runner/JoinJob.h"
#include "Runner/MemoryLimit.h"
#include "Runner/Outputs.h"
#include "Runner/RunEntry.h"
#include "shoal/Runtime/Error.h"

#include <iomanip>
#include <iostream>

namespace shoal::runtime {

/// Only the first process has `outputs`. The others send it their results.
static void takeSteps(Session &session, Storage &storage, const Inputs &inputs,
                      std::optional<Outputs> &outputs,
                      std::span<const Tensor> results, int64_t steps) {
  Job job;
  job.steps = steps;
  job.buffers = storage.buffers();
  job.uploads = storage.uploads();
  job.downloads = storage.downloads();
  if (inputs.hasStreams())
    job.beforeStep = [&](int64_t replica, int64_t step) {
      inputs.loadStep(storage, replica, step);
    };
  if (std::ranges::any_of(results, &Tensor::stream))
    job.afterStep = [&](int64_t replica, int64_t step) {
      for (int64_t arrived : storage.gatherStreams(replica))
        if (outputs)
          outputs->takeStep(storage, arrived, step);
    };
  session.run(job);

  if (outputs)
    return outputs->finish(storage);
  for (const Tensor &result : results)
    if (!result.stream) {
      storage.gather(result);
      storage.forget(result);
    }
}

static void runPart(const Manifest &manifest, Code code,
                    const RunOptions &options, Processes *processes) {
  SessionOptions sessionOptions = options.session;
  sessionOptions.processes = processes;

  // Whatever can be found wrong is found before memory and time are spent.
  if (!code.gpu)
    checkMemory(manifest, memoryLimit());
  Inputs inputs(manifest, options.inputs, options.steps);
  OutputFiles files;
  std::optional<Outputs> outputs;
  if (firstReplica(processes) == 0)
    outputs.emplace(manifest, options.outputs, options.steps, files);
  const OutputFile *reportFile =
      outputs && !options.report.empty() ? &files.add(options.report) : nullptr;

  Storage storage(manifest, sessionOptions);
  Session session(manifest, code, sessionOptions);
  inputs.loadOnce(storage);
  takeSteps(session, storage, inputs, outputs, manifest.signature.results,
            options.steps);
  std::cout.flush();

  Report report = manifest.report;
  if (options.benchmark)
    report.measuredStepUs = measureStep(session, storage, processes);
  if (outputs && report.measuredStepUs) {
    bool taken = options.outputs.empty() || files.includesStandardOutput();
    (taken ? std::cerr : std::cout)
        << concat("median step: ", std::fixed, std::setprecision(3),
                  *report.measuredStepUs, " us\n");
  }
  if (reportFile)
    reportFile->write(toJson(report));
  if (!std::cout.flush())
    fail("cannot write to standard output");
  if (processes)
    processes->barrier();
  files.commit();
}

void runEntry(const Manifest &manifest, Code code, const RunOptions &options) {
  // The processes meet first, so that all stop when one finds an error.
  runInJob(manifest, code, options, [&](Processes *processes) {
    runPart(manifest, code, options, processes);
  });
}

void run(const Image &image, const RunOptions &options) {
  LoadedCode code(image);
  runEntry(image.manifest, code.get(), options);
}

} // namespace shoal::runtime
