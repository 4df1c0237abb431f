#include "Runtime/Cli/Checkpoint.h"

#include "Runtime/Array/Source.h"
#include "Runtime/Cli/Origin.h"
#include "Runtime/Image/Naming.h"
#include "Runtime/Processes/Processes.h"
#include "shoal/Runtime/Error.h"
#include "shoal/Support/Sizes.h"

#include <filesystem>
#include <set>

namespace shoal::runtime {

namespace fs = std::filesystem;

static constexpr int64_t formatVersion = 1;
static constexpr const char *versionKey = "shoal_checkpoint";
static constexpr std::string_view resultPrefix = "results/",
                                  streamPrefix = "streams/";
/// Each save copies the result streams so far. By default it waits for a second
/// of steps for so many of their bytes, which keeps a run's time linear.
static constexpr double streamBytesPerSecond = 32 << 20;

static std::string keyOf(const Result &stream) {
  return concat(streamPrefix, stream.tensor.name);
}

static Shape shapeOf(const Result &stream, int64_t steps) {
  Shape shape = stream.shape();
  shape.front() = steps;
  return shape;
}

/// An element of a type that the format lacks is stored as a row of bytes.
static SafetensorsEntry asEntry(const std::string &key, Shape shape,
                                const ElementType &type) {
  if (safetensorsHolds(type))
    return {key, shape, &type};
  shape.push_back(type.bytes);
  return {key, shape, findElementType("i8")};
}

/// Fails now, rather than at the first save.
static void checkWritable(const RunOptions &options) {
  const std::string &path = options.checkpoint;
  std::error_code ignored;
  if (fs::exists(path, ignored) && !fs::is_regular_file(path, ignored))
    fail("--checkpoint: expected a regular file, but got '", path, "'");
  OutputFiles().add(path);
}

static void checkChangedInputs(const std::vector<Tensor> &arguments,
                               const RunOptions &options) {
  for (const std::string &name : options.changedInputs) {
    auto argument = std::ranges::find(arguments, name, &Tensor::name);
    if (argument == arguments.end())
      fail("--changed-input: expected the name of an argument (",
           listNames(arguments), "), but got '", name, "'");
    if (argument->next)
      fail("--changed-input: expected an argument that is not state, but '",
           name, "' comes from the checkpoint");
  }
}

Checkpoint::Checkpoint(const Manifest &manifest, const RunOptions &options,
                       Outputs *outputs, Processes *processes)
    : manifest(manifest), options(options), processes(processes),
      hasFile(outputs != nullptr) {
  const Signature &signature = manifest.signature;
  checkChangedInputs(signature.arguments, options);
  std::vector<bool> isState(signature.results.size());
  for (const Tensor &argument : signature.arguments)
    if (argument.next) {
      values.push_back({argument.name, argument, true});
      isState[*argument.next] = true;
    }
  for (size_t i = 0; i < isState.size(); ++i)
    if (const Tensor &result = signature.results[i];
        !isState[i] && !result.stream)
      values.push_back({concat(resultPrefix, result.name), result, false});

  if (outputs) {
    std::ranges::copy_if(outputs->allStreams(), std::back_inserter(streams),
                         &Result::hasSteps);
    checkWritable(options);
    lock = std::make_unique<RunLock>(options.checkpoint);
    if (fs::exists(options.checkpoint))
      open();
    for (Result *stream : outputs->allStreams())
      stream->startAt(resumed);
  }
  if (processes)
    resumed = processes->allGather(resumed).front();
}

void Checkpoint::readStep() {
  auto number = [&](const char *key) {
    try {
      return parseInteger(metadata[key], 1, INT64_MAX);
    } catch (const Error &error) {
      fail("its '", key, "' is damaged: ", error.what());
    }
  };
  if (!metadata.contains(versionKey))
    fail("expected a file that --checkpoint wrote, but found other arrays; "
         "--input takes those");
  if (int64_t version = number(versionKey); version > formatVersion)
    fail("saved by a newer release of Shoal: expected format version ",
         formatVersion, " or older, but found ", version);
  resumed = number("step");
  if (resumed > options.steps)
    fail("expected at most the ", options.steps,
         " steps of --steps, but it "
         "was saved after ",
         resumed);
}

void Checkpoint::checkArray(const std::string &key, const Shape &shape,
                            const ElementType &type) {
  SafetensorsEntry entry = asEntry(key, shape, type);
  std::string expected = spellType(entry.shape, entry.type->name);
  auto found = stored.find(key);
  if (found == stored.end())
    fail("expected '", key, "', a ", expected, ", but it has no such tensor");
  HostArray &array = found->second;
  if (array.shape != entry.shape ||
      !HostArray::serves(array.typeName, *entry.type))
    fail("expected '", key, "' to be ", expected, ", but found ",
         spellType(array.shape, array.typeName));
  array.shape = shape;
  array.strides = rowMajor(shape, type.bytes);
}

/// The latest results matter only if no step is left to compute them again.
bool Checkpoint::needs(const Value &value) const {
  return value.isState || resumed == options.steps;
}

void Checkpoint::open() {
  stored = readSafetensors(options.checkpoint, &metadata);
  try {
    readStep();
    std::set<std::string_view> known;
    for (const Value &value : values) {
      known.insert(value.key);
      if (needs(value))
        checkArray(value.key,
                   PieceMap::of(value.tensor, manifest.replicas).shape(),
                   *value.tensor.type);
    }
    for (const Result *stream : streams)
      checkArray(keyOf(*stream), shapeOf(*stream, resumed),
                 *stream->tensor.type);
    for (const auto &[key, array] : stored)
      if (!known.contains(key) && !key.starts_with(streamPrefix))
        fail("it was saved by another program, as this one has no '", key, "'");
    if (!options.changedProgram &&
        !isSameModel(metadata, describeOrigin(manifest)))
      fail("it was saved by another program; give --changed-program to resume "
           "all the same, or another --checkpoint to start afresh");
  } catch (const Error &error) {
    fail("cannot resume from '", options.checkpoint, "': ", error.what());
  }
}

int64_t Checkpoint::stepsToNext(int64_t step) {
  int64_t every = options.checkpointEvery.value_or(defaultCheckpointSteps);
  int64_t steps = every - step % every;
  if (!options.checkpointEvery)
    steps += worthSaving / every * every;
  began = std::chrono::steady_clock::now();
  beganAfter = step;
  return std::min(options.steps - step,
                  processes ? processes->allGather(steps).front() : steps);
}

void Checkpoint::checkInputs(const Inputs &inputs, const Storage &storage) {
  digests = std::make_unique<InputDigests>(manifest, inputs, storage.replicas(),
                                           resumed);
  std::vector<std::string> changed =
      digests->findChanged(metadata, digests->collect(processes));
  std::erase_if(changed, [&](const std::string &name) {
    return std::ranges::count(options.changedInputs, name) > 0;
  });
  if (!changed.empty())
    fail("cannot resume from '", options.checkpoint,
         "': it was saved with another input for ", listNames(changed),
         "; if that is on purpose, give --changed-input ", changed.front(),
         changed.size() > 1 ? " and so on" : "");
}

void Checkpoint::restore(Storage &storage) {
  if (resumed == 0)
    return;
  for (const Value &value : values) {
    if (!needs(value))
      continue;
    Array array = storage[value.tensor];
    array.fillFromFirst(
        processes, hasFile ? makeArraySource(stored.at(value.key), *array.map,
                                             value.tensor.stream)
                           : nullptr);
  }
  for (Result *stream : streams)
    stream->restoreSteps(resumed, stored.at(keyOf(*stream)));
  stored.clear();
}

void Checkpoint::save(Storage &storage, int64_t step) {
  double streamBytes = 0;
  for (const Result *stream : streams)
    streamBytes += 1.0 * step / options.steps * stream->bytes();
  double stepsPerSecond =
      (step - beganAfter) /
      Seconds(std::chrono::steady_clock::now() - began).count();
  worthSaving = std::min(streamBytes / streamBytesPerSecond * stepsPerSecond,
                         options.steps / 2.0);

  SafetensorsMetadata fields = digests->collect(processes);
  if (!hasFile) {
    for (const Value &value : values)
      storage[value.tensor].sendPieces(*processes, Array::From::Owners);
    return;
  }
  std::deque<Result> parts;
  std::vector<SafetensorsEntry> entries;
  entries.reserve(values.size() + streams.size());
  for (const Value &value : values)
    entries.push_back(
        asEntry(value.key,
                parts.emplace_back(value.tensor, manifest.replicas, 1).shape(),
                *value.tensor.type));
  for (const Result *stream : streams)
    entries.push_back(
        asEntry(keyOf(*stream), shapeOf(*stream, step), *stream->tensor.type));
  fields.merge(describeOrigin(manifest));
  fields[versionKey] = concat(formatVersion);
  fields["step"] = concat(step);

  std::optional<OutputFiles> files(std::in_place);
  const OutputFile &file = files->add(options.checkpoint);
  startSafetensors(file, entries, fields);
  auto entry = entries.begin();
  for (Result &part : parts) {
    part.sendTo(file, entry++->offset);
    part.takeLast(storage, Array::From::Owners);
  }
  for (const Result *stream : streams)
    stream->saveSteps(step, file, entry++->offset);
  file.sync();
  lock->renew();
  files->commit();
  // A temporary file has a lock of its own.
  files.reset();
  lock->renew();
}

} // namespace shoal::runtime
