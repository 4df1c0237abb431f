/// \file
/// Makes a target file, from timings or by measuring this machine.

#include "Measure.h"
#include "Support/Descriptor.h"
#include "TimingFiles.h"
#include "shoal/Compiler/Source.h"
#include "shoal/Runtime/Cli/Paths.h"
#include "shoal/Runtime/Device/Registry.h"
#include "shoal/Runtime/Error.h"
#include "shoal/Runtime/Image.h"
#include "shoal/Support/CommandLine.h"
#include "shoal/Support/OutputFiles.h"
#include "shoal/Support/Sizes.h"

#include "llvm/Support/Threading.h"

#include <iostream>

using namespace shoal::runtime;

namespace {
struct Request {
  std::optional<std::string> output, name;
  std::vector<std::string> timings;
  bool measures = false;
  MeasureOptions measure;
};
} // namespace

static void fitTimings(Machine &machine, const Request &request) {
  std::vector<Timing> timings;
  for (const std::string &path : request.timings) {
    checkApart({{"-o", request.output.value_or("")}}, {{"--timings", path}});
    constexpr size_t maxBytes = 256 << 20;
    std::string text =
        readFile(path, maxBytes + 1, "cannot read '" + path + "'");
    if (text.size() > maxBytes)
      fail(path, ": expected at most ", maxBytes, " bytes, but got more");
    auto decoded =
        mlir::shoal::decodeText(llvm::MemoryBuffer::getMemBuffer(text));
    std::ranges::copy(parseTimings(decoded->getBuffer(), path),
                      std::back_inserter(timings));
  }
  fit(machine.transports.at(request.measure.backend), timings);
}

static void makeTarget(const std::string &base, Request request) {
  Machine machine = Machine::load(base);
  MeasureOptions &options = request.measure;
  if (options.backend.empty())
    options.backend = machine.getDefaultBackend();
  if (!machine.transports.contains(options.backend))
    fail("--backend: expected a back end of the target ", machine.name,
         ", but got '", options.backend, "'");
  if (request.measures &&
      findBackend(options.backend).processes == ProcessModel::PerReplica)
    fail("expected --timings for the back end ", options.backend,
         ", whose processes --measure "
         "cannot start");
  if (request.measures && !request.timings.empty())
    fail("expected --measure or --timings, but got both");
  if (!options.replicas)
    options.replicas =
        machine.computeCapability
            ? machine.transports.at(options.backend).replicasPerHost
            : std::max(llvm::hardware_concurrency().compute_thread_count(), 2U);

  fitTimings(machine, request);
  // A fit may update the target that it starts from.
  if (!request.timings.empty())
    OutputFiles::protect("");
  OutputFiles files;
  const OutputFile *file =
      request.output ? &files.add(*request.output) : nullptr;
  if (request.measures)
    measure(machine, options);
  if (request.measures || !request.timings.empty())
    machine.about =
        concat(request.measures ? "Measured" : "Fitted to timings",
               " by shoal-target, starting from ", machine.name, ".");
  machine.name = request.name.value_or(machine.name);

  std::string text = printMachine(machine);
  parseMachine(text, "the new target");
  if (file)
    file->write(text);
  else
    std::cout << text;
  files.commit();
}

int main(int argc, char **argv) {
  using Text = const std::string &;
  Request request;
  Tool tool{
      "shoal-target",
      "Prints a target file. FILE is the target to start from: cpu, a100, "
      "h100, h200 or another target file.",
      {{"--measure", "", "Measure this machine's kernels and calls",
        [&](Text) { request.measures = true; }},
       {"--replicas", "N",
        "The largest group to measure (this machine's cores, or a host's GPUs)",
        [&](Text text) {
          request.measure.replicas = parseInteger(text, 2, maxReplicas);
        }},
       {"--max-bytes", "B", "The largest buffer to measure (64MiB)",
        [&](Text text) {
          request.measure.bytes = parseBytes(text);
          if (request.measure.bytes < 1024)
            fail("expected at least 1KiB, but got ", text);
        }},
       {"--timings", "FILE",
        "Fit the calls to the output of nccl-tests, or to a CSV table of "
        "op,gpus,bytes,microseconds",
        [&](Text path) { request.timings.push_back(path); }, /*repeats=*/true},
       {"--backend", "NAME", "The back end that the calls' times are for",
        [&](Text text) { request.measure.backend = text; }},
       {"--name", "NAME", "What reports call the new target",
        [&](Text text) { request.name = text; }},
       {"-o", "FILE.json", "Where to write it",
        [&](Text path) { request.output = path; }}},
      [&](Text base) { makeTarget(base, request); }};
  return runTool(tool, argc, argv);
}
