#include "shoal/Runtime/Cli/Paths.h"

#include "Runtime/Formats/Archive.h"
#include "Runtime/Formats/Literal.h"
#include "shoal/Runtime/Error.h"
#include "shoal/Runtime/Machine/Machine.h"
#include "shoal/Runtime/Runner.h"
#include "shoal/Support/OutputFiles.h"

#include <algorithm>
#include <filesystem>

namespace shoal::runtime {

namespace fs = std::filesystem;

/// Returns nothing for a device, or a path that no file can have.
static std::optional<std::string> identify(const std::string &path) {
  std::error_code ignored;
  if (path.empty() ||
      (fs::exists(path, ignored) && !fs::is_regular_file(path, ignored)))
    return std::nullopt;
  try {
    return OutputFile::resolve(path);
  } catch (const Error &) {
    return std::nullopt;
  }
}

void noteTargetFile(std::vector<Option> &options, GivenPaths &read) {
  Option &target = *std::ranges::find(options, "--target", &Option::flag);
  target.set = [set = target.set, &read](const std::string &value) {
    set(value);
    if (!Machine::isBuiltIn(value))
      read.push_back({"--target", value});
  };
}

void checkApart(const GivenPaths &written, const GivenPaths &others) {
  std::map<std::string, const GivenPath *> files;
  for (const GivenPath &output : written)
    if (std::optional<std::string> file = identify(output.path))
      files.emplace(*file, &output);
  for (const GivenPath &other : others)
    if (auto found = files.find(identify(other.path).value_or(""));
        found != files.end())
      fail(found->second->flag, ": expected a file of its own, but '",
           found->second->path, "' is the same file as ", other.flag, " '",
           other.path, "'");
}

static std::string withoutKey(const std::string &text) {
  std::optional<ArchivePath> archive = ArchivePath::parse(text);
  return archive ? archive->file : text;
}

static GivenPaths listInputs(const RunOptions &options) {
  std::set<std::string> files;
  for (const std::string &input : options.inputs)
    if (input != "random" && !isLiteral(input))
      files.insert(withoutKey(input));
  GivenPaths inputs;
  for (const std::string &file : files) {
    inputs.push_back({"--input", file});
    if (!file.ends_with(".json") || !identify(file))
      continue;
    try {
      Archive index(file);
      for (const std::string &shard : index.shards())
        inputs.push_back({"the input's shard", shard});
    } catch (const Error &) {
      // The run reports it, on all its processes.
      continue;
    }
  }
  return inputs;
}

void checkPaths(const RunOptions &options, GivenPaths read,
                GivenPaths written) {
  for (const std::string &library : options.session.libraries)
    read.push_back({"--library", library});
  written.push_back({"--report", options.report});
  written.push_back({"--trace", options.session.trace});
  checkApart(written, listInputs(options));

  GivenPaths results;
  for (const std::string &output : options.outputs)
    results.push_back({"--output", withoutKey(output)});
  checkApart(results, read);
  written.push_back({"--checkpoint", options.checkpoint});
  checkApart(written, results);
  for (const GivenPath &each : written) {
    checkApart({each}, read);
    read.push_back(each);
  }
}

} // namespace shoal::runtime
