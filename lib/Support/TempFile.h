/// \file
/// A file that is being written, and that nothing must find half done.

#ifndef SHOAL_SUPPORT_TEMPFILE_H
#define SHOAL_SUPPORT_TEMPFILE_H

#include "Support/Descriptor.h"

#include <csignal>
#include <filesystem>
#include <functional>
#include <optional>

namespace shoal::runtime {

/// Where the file system allows, a temporary file has no name until just before
/// it is put in place, so even SIGKILL leaves nothing. Its name is `.shoal-*`,
/// and the next temporary file of the same file removes one whose process has
/// died.
class TempFile {
public:
  /// Keeps other threads and signal handlers away from the temporary files'
  /// names.
  class Lock {
  public:
    Lock();
    ~Lock();

  private:
    sigset_t before;
  };

  /// Makes an empty temporary file beside `file`. Errors start with `context`.
  TempFile(const std::filesystem::path &file, mode_t mode,
           const std::string &context);
  TempFile(const TempFile &) = delete;
  TempFile &operator=(const TempFile &) = delete;
  ~TempFile();

  /// By which this process can open it.
  const std::string &path() const { return access; }
  /// A name for the old file to have while it may still be put back.
  std::string backupPath() const { return stem + "old"; }
  /// A name for the lock file of the processes that update the file.
  std::string lockPath() const { return stem + "lock"; }
  /// Renames the temporary file. Returns false, with `errno` set, if that
  /// fails.
  bool moveTo(const std::string &target, const Lock &);

  /// A program may have more outputs than a process has descriptors. The
  /// temporary files beyond so many have names from the start, and no lock.
  static int64_t maxHeld();
  /// See `OutputFiles::abandonAll`.
  static void abandonAll();

private:
  /// Finds a free name for `create` to make, or returns false as it did.
  bool takeName(const std::function<bool(const char *)> &create);

  std::string stem, name, access;
  /// Its lock shows that the temporary file is in use.
  std::optional<Descriptor> held;
};

} // namespace shoal::runtime

#endif // SHOAL_SUPPORT_TEMPFILE_H
