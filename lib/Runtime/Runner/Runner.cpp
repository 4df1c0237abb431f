#include "Runner/Benchmark.h"
#include "Runner/Inputs.h"
#include "Runner/MemoryLimit.h"
#include "Runner/Outputs.h"
#include "Runner/RunEntry.h"
#include "shoal/Runtime/Error.h"

#include <iomanip>
#include <iostream>

namespace shoal::runtime {

void runEntry(const Manifest &manifest, Code code, const RunOptions &options) {
  // Whatever can be found wrong is found before memory and time are spent.
  checkMemory(manifest, memoryLimit());
  Inputs inputs(manifest, options.inputs, options.steps);
  OutputFiles files;
  Outputs outputs(manifest, options.outputs, options.steps, files);
  const OutputFile *reportFile =
      options.report.empty() ? nullptr : &files.add(options.report);

  Storage storage(manifest);
  Session session(manifest, code, options.session);
  inputs.loadOnce(storage);

  Job job;
  job.steps = options.steps;
  job.buffers = storage.buffers();
  if (inputs.hasStreams())
    job.beforeStep = [&](int64_t replica, int64_t step) {
      inputs.loadStep(storage, replica, step);
    };
  if (outputs.hasStreams())
    job.afterStep = [&](int64_t replica, int64_t step) {
      outputs.takeStep(storage, replica, step);
    };
  session.run(job);
  outputs.finish(storage);
  std::cout.flush();

  Report report = manifest.report;
  if (options.benchmark) {
    double microseconds = measureStep(session, storage);
    report.measuredStepUs = microseconds;
    bool taken = options.outputs.empty() || files.includesStandardOutput();
    (taken ? std::cerr : std::cout)
        << concat("median step: ", std::fixed, std::setprecision(3),
                  microseconds, " us\n");
  }
  if (reportFile)
    reportFile->write(toJson(report));
  if (!std::cout.flush())
    fail("cannot write to standard output");
  files.commit();
}

void run(const Image &image, const RunOptions &options) {
  LoadedCode code(image);
  runEntry(image.manifest, code.get(), options);
}

} // namespace shoal::runtime
