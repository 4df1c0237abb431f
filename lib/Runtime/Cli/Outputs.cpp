#include "Runtime/Cli/Outputs.h"

#include "Runtime/Formats/Archive.h"
#include "Runtime/Formats/Contents.h"
#include "Runtime/Formats/Npy.h"
#include "Runtime/Image/Naming.h"
#include "shoal/Runtime/Error.h"

#include <filesystem>
#include <iostream>

namespace shoal::runtime {

/// Returns nothing for a `.npy` file.
static std::optional<ArchivePath> parseOutput(const std::string &output) {
  std::optional<ArchivePath> path = ArchivePath::parse(output);
  if (path && !path->file.ends_with(".safetensors"))
    fail("--output: expected a .npy or .safetensors file, but got '", output,
         "', whose format is only read");
  return path;
}

static void startNpy(const OutputFile &file, Result &result) {
  std::error_code absent;
  if (std::filesystem::is_regular_file(file.path(), absent)) {
    std::shared_ptr<const Mapping> old = mapInput(file.path());
    if (isSafetensors(old->text()) || isZip(old->text()))
      fail("cannot write '", file.path(), "': it is ",
           describeContents(old->text()),
           ", whose arrays would be lost; remove it, or choose another");
  }
  if (result.bytes() > INT64_MAX / 2)
    fail("cannot write '", file.path(),
         "': it would have more than 2^62 bytes");
  std::string header = npyHeader(result.shape(), *result.tensor.type);
  file.reserve(std::ssize(header) + result.bytes());
  file.write(header);
  result.sendTo(file, std::ssize(header));
}

/// Returns the keys of each result in a bare file. State takes its argument's
/// name, so that the file can be the next input, and keeps a name of its own
/// unless the compiler or a front end made that up.
static std::vector<std::vector<std::string>>
findKeys(const Signature &signature) {
  std::vector<std::vector<std::string>> keys(signature.results.size());
  for (const Tensor &argument : signature.arguments)
    if (argument.next && !signature.results[*argument.next].stream)
      keys[*argument.next].push_back(argument.name);
  for (size_t i = 0; i < keys.size(); ++i)
    if (const std::string &name = signature.results[i].name;
        keys[i].empty() || (name != keys[i][0] && !name.starts_with("result")))
      keys[i].push_back(name);
  return keys;
}

Outputs::Outputs(const Manifest &manifest, std::span<const std::string> outputs,
                 int64_t steps, OutputFiles &files)
    : prints(outputs.empty()) {
  const std::vector<Tensor> &tensors = manifest.signature.results;
  bool allByName = false;
  if (outputs.size() == 1)
    if (auto path = parseOutput(outputs[0]); path && !path->key) {
      allByName = true;
      archives.try_emplace(path->file);
    }
  if (!prints && !allByName && outputs.size() != tensors.size())
    fail("expected ", tensors.size(), " --output, one for each result (",
         listNames(tensors), "), or one .safetensors file for all, but got ",
         outputs.size());

  std::vector<std::vector<std::string>> keys = findKeys(manifest.signature);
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
    if (std::optional<ArchivePath> path = parseOutput(output))
      for (const std::string &key :
           path->key ? std::vector{*path->key} : keys[i])
        archives[path->file].add(key, result);
    else
      startNpy(files.add(output), result);
  }
  for (auto &[path, archive] : archives)
    archive.start(path, files);
}

void Outputs::takeStep(const Storage &storage, int64_t replica, int64_t step) {
  for (Result *stream : streams)
    stream->takeStep(storage, replica, step);
}

void Outputs::finish(Storage &storage) {
  for (Result &result : results)
    if (!result.tensor.stream)
      result.takeLast(storage, Array::From::All);
  for (const auto &entry : archives)
    entry.second.finish();
  if (prints)
    for (const Result &result : results)
      result.print(std::cout);
}

} // namespace shoal::runtime
