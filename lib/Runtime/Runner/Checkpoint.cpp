#include "Runner/Checkpoint.h"

#include "Data/Source.h"
#include "Processes/Processes.h"
#include "Runner/Naming.h"
#include "shoal/Runtime/Error.h"

#include <filesystem>
#include <set>

namespace shoal::runtime {

namespace fs = std::filesystem;

static constexpr int64_t formatVersion = 1;
static constexpr const char *versionKey = "shoal_checkpoint";
static constexpr std::string_view resultPrefix = "results/",
                                  streamPrefix = "streams/";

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

/// Is the same for two programs that divide their state alike. It is FNV-1a,
/// as it must not change from one build to the next.
static std::string digestMesh(const Manifest &manifest) {
  uint64_t hash = 0xcbf29ce484222325;
  auto add = [&](int64_t number) { hash = (hash ^ number) * 0x100000001b3; };
  add(manifest.replicas);
  std::set<Groups> partitions;
  for (const Tensor &argument : manifest.signature.arguments)
    if (argument.next)
      for (const Cut &cut : argument.cuts)
        partitions.insert(cut.over);
  for (const Groups &groups : partitions)
    for (const std::vector<int32_t> &group : groups) {
      add(-1);
      std::ranges::for_each(group, add);
    }
  return concat(std::hex, hash);
}

/// Fails now, rather than at the first save.
static void checkWritable(const RunOptions &options) {
  const std::string &path = options.checkpoint;
  std::error_code ignored;
  if (fs::exists(path, ignored) && !fs::is_regular_file(path, ignored))
    fail("--checkpoint: expected a regular file, but got '", path, "'");
  OutputFiles().add(path);
}

Checkpoint::Checkpoint(const Manifest &manifest, const RunOptions &options,
                       Outputs *outputs, Processes *processes)
    : manifest(manifest), options(options), hasFile(outputs != nullptr) {
  const Signature &signature = manifest.signature;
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
    if (fs::exists(options.checkpoint))
      open();
    for (Result *stream : outputs->allStreams())
      stream->startAt(resumed);
  }
  if (processes)
    resumed = processes->allGather(resumed).front();
}

void Checkpoint::checkOrigin(SafetensorsMetadata metadata) {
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
  // A program for another mesh has other text, so only its state can be
  // checked.
  if (metadata["mesh"] == digestMesh(manifest) &&
      metadata["program"] != manifest.sourceDigest)
    fail("it was saved by another program; remove it, or pass it as --input "
         "to start a new run from its state");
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
  SafetensorsMetadata metadata;
  stored = readSafetensors(options.checkpoint, &metadata);
  try {
    checkOrigin(std::move(metadata));
    std::set<std::string_view> known;
    for (const Value &value : values) {
      known.insert(value.key);
      if (needs(value))
        checkArray(value.key,
                   HostLayout(value.tensor, manifest.replicas).shape(),
                   *value.tensor.type);
    }
    for (const Result *stream : streams)
      checkArray(keyOf(*stream), shapeOf(*stream, resumed),
                 *stream->tensor.type);
    for (const auto &[key, array] : stored)
      if (!known.contains(key) && !key.starts_with(streamPrefix))
        fail("it was saved by another program, as this one has no '", key, "'");
  } catch (const Error &error) {
    fail("cannot resume from '", options.checkpoint, "': ", error.what());
  }
}

int64_t Checkpoint::stepsToNext(int64_t step) const {
  int64_t every = options.checkpointEvery.value_or(defaultCheckpointSteps);
  return std::min(options.steps - step, every - step % every);
}

void Checkpoint::restore(Storage &storage) {
  if (resumed == 0)
    return;
  for (const Value &value : values) {
    if (!needs(value))
      continue;
    HostLayout layout(value.tensor, manifest.replicas);
    std::unique_ptr<Source> source;
    if (hasFile)
      source = makeArraySource(stored.at(value.key), value.tensor, layout,
                               manifest.replicas);
    storage.fillFromFirst(value.tensor, [&](int64_t replica, std::byte *part) {
      source->load(replica, 0, part);
    });
  }
  for (Result *stream : streams)
    stream->restoreSteps(resumed, stored.at(keyOf(*stream)));
  stored.clear();
}

void Checkpoint::save(Storage &storage, int64_t step) {
  if (!hasFile) {
    for (const Value &value : values)
      storage.gather(value.tensor, Storage::From::Owners, nullptr);
    return;
  }
  std::deque<Result> parts;
  std::vector<SafetensorsEntry> entries;
  int64_t bytes = 0;
  auto add = [&](const std::string &key, const Shape &shape,
                 const Tensor &tensor) {
    entries.push_back(asEntry(key, shape, *tensor.type));
    bytes += byteCount(shape, tensor.type->bytes).value_or(0);
  };
  for (const Value &value : values)
    add(value.key,
        parts.emplace_back(value.tensor, manifest.replicas, 1).shape(),
        value.tensor);
  for (const Result *stream : streams)
    add(keyOf(*stream), shapeOf(*stream, step), stream->tensor);
  std::string header =
      safetensorsHeader(entries, {{versionKey, concat(formatVersion)},
                                  {"step", concat(step)},
                                  {"program", manifest.sourceDigest},
                                  {"mesh", digestMesh(manifest)}});

  OutputFiles files;
  const OutputFile &file = files.add(options.checkpoint);
  file.reserve(std::ssize(header) + bytes);
  file.write(header);
  auto entry = entries.begin();
  for (Result &part : parts) {
    part.sendTo(file, std::ssize(header) + entry++->offset);
    part.takeLast(storage, Storage::From::Owners);
  }
  for (const Result *stream : streams)
    stream->saveSteps(step, file, std::ssize(header) + entry++->offset);
  file.sync();
  files.commit();
}

} // namespace shoal::runtime
