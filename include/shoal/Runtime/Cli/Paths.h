/// \file
/// Keeps a tool from writing over a file that it was given for something else.

#ifndef SHOAL_RUNTIME_CLI_PATHS_H
#define SHOAL_RUNTIME_CLI_PATHS_H

#include "shoal/Support/CommandLine.h"

namespace shoal::runtime {

struct RunOptions;

/// A path and the option that gave it. An empty path stands for none.
struct GivenPath {
  std::string flag, path;
};
using GivenPaths = std::vector<GivenPath>;

/// Has the `--target` among `options` add its file, if it names one, to `read`.
void noteTargetFile(std::vector<Option> &options, GivenPaths &read);

/// Fails if one of `written` is the same regular file as one of `others`,
/// whether or not it exists yet.
void checkApart(const GivenPaths &written, const GivenPaths &others);

/// Checks all the files of a run, and those that the tool reads and writes
/// besides. Only a result or the checkpoint may replace an input.
void checkPaths(const RunOptions &options, GivenPaths read = {},
                GivenPaths written = {});

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_CLI_PATHS_H
