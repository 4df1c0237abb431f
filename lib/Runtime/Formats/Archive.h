/// \file
/// Files that hold arrays by name: `.safetensors`, the index of one that is in
/// shards, and `.npz`.

#ifndef SHOAL_RUNTIME_FORMATS_ARCHIVE_H
#define SHOAL_RUNTIME_FORMATS_ARCHIVE_H

#include "Runtime/Formats/Safetensors.h"

#include <functional>
#include <map>
#include <set>

namespace shoal::runtime {

/// `FILE:KEY`, or the bare file.
struct ArchivePath {
  /// Returns nothing if the file's name is not that of an archive.
  static std::optional<ArchivePath> parse(const std::string &text);

  std::string file;
  std::optional<std::string> key;
};

class Archive {
public:
  /// Goes by the file's contents, whatever its name. It reads no elements and
  /// opens no shard. Errors name the file.
  explicit Archive(const std::string &path);

  std::vector<std::string> keys() const;
  bool contains(const std::string &key) const { return readers.contains(key); }
  /// Maps an array that it contains.
  HostArray read(const std::string &key) const { return readers.at(key)(); }

  /// That of a `.safetensors` file; the others have none.
  const SafetensorsMetadata &metadata() const { return notes; }
  /// The files that an index names.
  const std::set<std::string> &shards() const { return shardPaths; }

private:
  void listNpz(const std::string &path,
               const std::shared_ptr<const Mapping> &file);
  void listIndex(const std::string &path, std::string_view text);

  std::map<std::string, std::function<HostArray()>> readers;
  SafetensorsMetadata notes;
  std::set<std::string> shardPaths;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_FORMATS_ARCHIVE_H
