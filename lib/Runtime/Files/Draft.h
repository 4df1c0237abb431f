/// \file
/// A file that is being written, and that nothing must find half done.

#ifndef SHOAL_RUNTIME_FILES_DRAFT_H
#define SHOAL_RUNTIME_FILES_DRAFT_H

#include "Files/Descriptor.h"

#include <csignal>
#include <filesystem>
#include <functional>
#include <optional>

namespace shoal::runtime {

/// Where the file system allows, a draft has no name until just before it is
/// put in place, so even SIGKILL leaves nothing. Its name is `.shoal-*`, and
/// the next draft of the same file removes one whose process has died.
class Draft {
public:
  /// Keeps other threads and signal handlers away from the drafts' names.
  class Lock {
  public:
    Lock();
    ~Lock();

  private:
    sigset_t before;
  };

  /// Makes an empty draft beside `file`. Errors start with `context`.
  Draft(const std::filesystem::path &file, mode_t mode,
        const std::string &context);
  Draft(const Draft &) = delete;
  Draft &operator=(const Draft &) = delete;
  ~Draft();

  /// By which this process can open it.
  const std::string &path() const { return access; }
  /// A name for the old file to have while it may still be put back.
  std::string backupPath() const { return stem + "old"; }
  /// A name for processes to take turns by.
  std::string turnPath() const { return stem + "turn"; }
  /// Renames the draft. Returns false, with `errno` set, if that fails.
  bool moveTo(const std::string &target, const Lock &);

  /// A program may have more outputs than a process has descriptors. The drafts
  /// beyond so many have names from the start, and no lock.
  static int64_t maxHeld();
  /// See `OutputFiles::abandonAll`.
  static void abandonAll();

private:
  /// Finds a free name for `create` to make, or returns false as it did.
  bool takeName(const std::function<bool(const char *)> &create);

  std::string stem, name, access;
  /// Its lock shows that the draft is in use.
  std::optional<Descriptor> held;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_FILES_DRAFT_H
