/// \file
/// Gives each result the `--output` that is meant for it.

#ifndef SHOAL_RUNTIME_CLI_OUTPUTS_H
#define SHOAL_RUNTIME_CLI_OUTPUTS_H

#include "Runtime/Cli/ArchiveOutput.h"

#include <deque>

namespace shoal::runtime {

class Outputs {
public:
  /// Adds the outputs to `files`, writes their headers and claims their disk
  /// space. With none, the results are printed. It must outlive the commit.
  Outputs(const Manifest &manifest, std::span<const std::string> outputs,
          int64_t steps, OutputFiles &files);

  /// Takes one replica's streams.
  void takeStep(const Storage &storage, int64_t replica, int64_t step);
  /// Takes the other results, and prints all if they have no files.
  void finish(Storage &storage);

  std::span<Result *const> allStreams() const { return streams; }

private:
  std::deque<Result> results;
  std::vector<Result *> streams;
  std::map<std::string, ArchiveOutput> archives;
  bool prints;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_CLI_OUTPUTS_H
