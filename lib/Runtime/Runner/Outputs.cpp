#include "Runner/Outputs.h"

#include "Formats/Npy.h"
#include "Formats/Safetensors.h"
#include "Runner/Naming.h"
#include "shoal/Runtime/Error.h"

#include <iostream>

namespace shoal::runtime {
namespace {

/// The results that go to one `.safetensors` file.
struct Archive {
  std::vector<Result *> results;
  std::vector<SafetensorsEntry> entries;
};

} // namespace

/// Returns the size of `results`, which leaves room for any header.
static int64_t totalBytes(std::span<Result *const> results,
                          const std::string &path) {
  int64_t total = 0;
  for (const Result *result : results) {
    if (result->bytes() > INT64_MAX / 2 - total)
      fail("cannot write '", path, "': it would have more than 2^62 bytes");
    total += result->bytes();
  }
  return total;
}

static void startNpy(const OutputFile &file, Result *result) {
  std::string header = npyHeader(result->shape(), *result->tensor.type);
  file.reserve(std::ssize(header) + totalBytes({&result, 1}, file.path()));
  file.write(header);
  result->sendTo(file, std::ssize(header));
}

static void startArchive(const OutputFile &file, Archive &archive) {
  int64_t bytes = totalBytes(archive.results, file.path());
  std::string header;
  try {
    header = safetensorsHeader(archive.entries);
  } catch (const Error &error) {
    fail("cannot write '", file.path(), "': ", error.what());
  }
  file.reserve(std::ssize(header) + bytes);
  file.write(header);
  for (size_t i = 0; i < archive.results.size(); ++i)
    archive.results[i]->sendTo(file,
                               std::ssize(header) + archive.entries[i].offset);
}

Outputs::Outputs(const Manifest &manifest, std::span<const std::string> outputs,
                 int64_t steps, OutputFiles &files)
    : prints(outputs.empty()) {
  const std::vector<Tensor> &tensors = manifest.signature.results;
  std::map<std::string, Archive> archives;
  bool allByName = false;
  if (outputs.size() == 1)
    if (auto path = SafetensorsPath::parse(outputs[0]); path && !path->key) {
      allByName = true;
      archives.try_emplace(path->file);
    }
  if (!prints && !allByName && outputs.size() != tensors.size())
    fail("expected ", tensors.size(), " --output, one for each result (",
         listNames(tensors), "), or one .safetensors file for all, but got ",
         outputs.size());

  for (size_t i = 0; i < tensors.size(); ++i) {
    const Tensor &tensor = tensors[i];
    Result &result = results.emplace_back(tensor, manifest.replicas, steps);
    if (tensor.stream)
      streams.push_back(&result);
    if (prints) {
      result.keep();
      continue;
    }
    const std::string &output = outputs[allByName ? 0 : i];
    if (std::optional<SafetensorsPath> path = SafetensorsPath::parse(output)) {
      Archive &archive = archives[path->file];
      archive.results.push_back(&result);
      archive.entries.push_back(
          {path->key.value_or(tensor.name), result.shape(), tensor.type});
    } else {
      startNpy(files.add(output), &result);
    }
  }
  for (auto &[path, archive] : archives)
    startArchive(files.add(path), archive);
}

void Outputs::takeStep(const Storage &storage, int64_t replica, int64_t step) {
  for (Result *stream : streams)
    stream->takeStep(storage, replica, step);
}

void Outputs::finish(Storage &storage) {
  for (Result &result : results)
    if (!result.tensor.stream)
      result.takeLast(storage, Storage::From::All);
  if (prints)
    for (const Result &result : results)
      result.print(std::cout);
}

} // namespace shoal::runtime
