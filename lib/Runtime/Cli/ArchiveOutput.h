/// \file
/// Puts results into a `.safetensors` file, among what that holds already.

#ifndef SHOAL_RUNTIME_CLI_ARCHIVEOUTPUT_H
#define SHOAL_RUNTIME_CLI_ARCHIVEOUTPUT_H

#include "Runtime/Cli/Result.h"
#include "Runtime/Formats/Safetensors.h"

namespace shoal::runtime {

class ArchiveOutput {
public:
  /// A result may be added under several keys.
  void add(const std::string &key, Result &result);
  /// Adds the file to `files`, with all but the results written. It must
  /// outlive their commit.
  void start(const std::string &path, OutputFiles &files);
  /// Call it when the results have been written.
  void finish() const;

private:
  /// Writes the temporary file: `own`, whose offsets it sets, and the rest of
  /// the file.
  void write(std::vector<SafetensorsEntry> &own) const;
  void redo(const std::string &temp) const;

  const OutputFile *file = nullptr;
  std::vector<SafetensorsEntry> entries;
  std::vector<Result *> results;
  /// For each result, the entry that it is written to.
  std::map<const Result *, size_t> firstEntries;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_CLI_ARCHIVEOUTPUT_H
