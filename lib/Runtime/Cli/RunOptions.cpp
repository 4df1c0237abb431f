#include "Runtime/Cli/Checkpoint.h"
#include "Support/Host.h"
#include "shoal/Runtime/Error.h"
#include "shoal/Runtime/Runner.h"
#include "shoal/Support/Sizes.h"

#include <charconv>

namespace shoal::runtime {

static std::chrono::duration<double> parseSeconds(std::string_view text) {
  double seconds = 0;
  const char *end = std::from_chars(text.begin(), text.end(), seconds).ptr;
  bool inRange = seconds > 0 && seconds <= 1e9;
  if (end != text.end() || !inRange)
    fail("expected a number of seconds above 0 and up to 1e9, but got '", text,
         "'");
  return std::chrono::duration<double>(seconds);
}

static std::string nonEmpty(const std::string &text) {
  if (text.empty())
    fail("expected a value, but got an empty one");
  return text;
}

static std::vector<int> parseDevices(const std::string &text) {
  std::vector<int> devices;
  std::istringstream list(text + ",");
  for (std::string entry; std::getline(list, entry, ',');)
    devices.push_back(parseInteger(entry, 0, INT32_MAX));
  return devices;
}

std::vector<Option> describeOptions(RunOptions &options) {
  using Value = const std::string &;
  return {
      {"--input", "X",
       "The next argument: FILE.npy, ARCHIVE:KEY, a literal such as "
       "[[1,2],[3,4]], or 'random'. A bare ARCHIVE (.safetensors, "
       ".safetensors.index.json or .npz) gives every "
       "argument whose name it holds. An argument that is not shared or split "
       "has a leading axis with one entry for each replica.",
       [&](Value value) { options.inputs.push_back(nonEmpty(value)); },
       /*repeats=*/true},
      {"--output", "FILE",
       "Where the next result goes: FILE.npy or FILE.safetensors:KEY. One bare "
       "FILE.safetensors takes all results by name, and state by its "
       "argument's. The file keeps its other tensors. Without any, the results "
       "are printed.",
       [&](Value value) { options.outputs.push_back(nonEmpty(value)); },
       /*repeats=*/true},
      {"--steps", "S", "Take S steps (default: 1).",
       [&](Value value) { options.steps = parseInteger(value, 1, INT64_MAX); }},
      {"--checkpoint", "FILE",
       "Save the state and the step to FILE, in the safetensors format, at "
       "intervals, at the end, and on SIGINT or SIGTERM. If FILE exists, "
       "resume from it.",
       [&](Value value) { options.checkpoint = nonEmpty(value); }},
      {"--checkpoint-every", "STEPS",
       concat("The interval of --checkpoint (default: ", defaultCheckpointSteps,
              ")."),
       [&](Value value) {
         options.checkpointEvery = parseInteger(value, 1, INT64_MAX);
       }},
      {"--changed-input", "NAME",
       "Resume although this argument's input is not the one that the "
       "checkpoint was saved with.",
       [&](Value value) { options.changedInputs.push_back(nonEmpty(value)); },
       /*repeats=*/true},
      {"--changed-program", "",
       "Resume although another program saved the checkpoint. Its state must "
       "still fit.",
       [&](Value) { options.changedProgram = true; }},
      {"--timeout", "SECONDS",
       concat("Fail once a replica has gone this long without finishing a call "
              "or a step (default: ",
              SessionOptions().timeout.count(), ")."),
       [&](Value value) { options.session.timeout = parseSeconds(value); }},
      {"--threads", "N",
       "The threads of each replica on the CPU (default: its share of the "
       "cores). The results are not affected.",
       [&](Value value) {
         options.session.threads = parseInteger(value, 1, maxCores);
       }},
      {"--library", "FILE.so",
       "A shared library with the C functions that the program declares "
       "without a body.",
       [&](Value value) {
         options.session.libraries.push_back(nonEmpty(value));
       },
       /*repeats=*/true},
      {"--devices", "LIST",
       "The GPUs of this machine's replicas, such as 0,2 (default: 0,1,...).",
       [&](Value value) { options.session.devices = parseDevices(value); }},
      {"--rendezvous", "HOST:PORT",
       "Where process 0 listens for the others, when mpirun or srun starts "
       "them on several machines.",
       [&](Value value) { options.rendezvous = nonEmpty(value); }},
      {"--share-gpus", "",
       "Let several processes use one GPU. That is slow, and meant for tests.",
       [&](Value) { options.shareGpus = true; }},
      {"--benchmark", "",
       "After the run, time more steps and print the median. The results are "
       "not affected.",
       [&](Value) { options.benchmark = true; }},
      {"--trace", "FILE",
       "Measure the steps' timeline and write it to FILE, for Perfetto.",
       [&](Value value) { options.session.trace = nonEmpty(value); }},
      {"--report", "FILE",
       "Write the memory and the calls of one step to FILE, as JSON.",
       [&](Value value) { options.report = nonEmpty(value); }},
  };
}

} // namespace shoal::runtime
