/// \file
/// Writes a set of files so that all of them appear, whole, or none does.

#ifndef SHOAL_SUPPORT_OUTPUTFILES_H
#define SHOAL_SUPPORT_OUTPUTFILES_H

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <string>
#include <string_view>

namespace shoal::runtime {

class TempFile;
class Mapping;

/// One file of an `OutputFiles`. Until the commit its bytes are in a temporary
/// one.
class OutputFile {
public:
  /// Fails if `path` could not be written.
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile &) = delete;
  OutputFile &operator=(const OutputFile &) = delete;
  ~OutputFile();

  void write(std::string_view bytes, int64_t offset = 0) const;
  /// Writes `bytes`, which lie in `from`, and releases their pages.
  void copy(const Mapping &from, std::string_view bytes, int64_t offset) const;
  /// Makes the temporary file this long, and fails now if the disk has no room
  /// for it.
  void reserve(int64_t bytes) const;
  /// Returns when the disk has the temporary file, so that it survives a power
  /// cut.
  void sync() const;

  const std::string &path() const { return given; }
  const std::string &tempPath() const;
  /// Whether this is the null device, so that writing is pointless.
  bool isDiscarded() const { return kind == Kind::Null; }

  /// Follows symbolic links, even to a file that does not exist yet.
  static std::string resolve(const std::string &path);

private:
  friend class OutputFiles;
  /// A regular file is replaced by its temporary file. The others are sent a
  /// copy.
  enum class Kind { Regular, Null, StandardOutput, Device };

  void createTemp();
  void send() const;

  std::string given, target;
  std::unique_ptr<TempFile> temp;
  Kind kind = Kind::Regular;
  /// Tells the file that the temporary file was begun from apart from any later
  /// one.
  std::string version;
  std::function<void(const std::string &)> redo;
};

/// Without a commit, no file is made or changed:
///
///     OutputFiles files;
///     files.add(path).write(bytes);
///     files.commit();
class OutputFiles {
public:
  /// Fails if `path` could not be written or is in the set already, so call it
  /// before the work that produces the bytes.
  ///
  /// A file that keeps some of its old contents needs `redo`. If another
  /// process has changed the file by the time of the commit, that calls it to
  /// fill a new temporary file, and gives it the path of the first.
  const OutputFile &add(const std::string &path,
                        std::function<void(const std::string &)> redo = {});
  void commit();

  bool includesStandardOutput() const;

  /// From now on, no output of this process may replace the file at `path`.
  static void protect(const std::string &path);

  /// Removes every temporary file of this process, which must exit next: from
  /// here on, other threads block rather than make or commit one. A signal
  /// handler may call this.
  static void abandonAll();

private:
  std::list<OutputFile> files;
};

} // namespace shoal::runtime

#endif // SHOAL_SUPPORT_OUTPUTFILES_H
