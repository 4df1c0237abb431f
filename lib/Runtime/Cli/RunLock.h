/// \file
/// Keeps two live runs from saving to one file.

#ifndef SHOAL_RUNTIME_CLI_RUNLOCK_H
#define SHOAL_RUNTIME_CLI_RUNLOCK_H

#include "Support/Descriptor.h"

#include <filesystem>
#include <optional>

namespace shoal::runtime {

/// The file is replaced at each save and may not exist yet, so this locks both
/// its name, as a byte of its folder, and the file that has that name now. Only
/// the latter reaches other hosts and other hard links. The locks make no file,
/// and end with the process.
class RunLock {
public:
  /// Fails if another run has the `given` path, which must be one to write to.
  explicit RunLock(std::string given);

  /// Locks the file that is now at the path, or fails as the constructor does.
  void renew();

private:
  bool tryName(const std::filesystem::path &name);
  [[noreturn]] void failTaken() const;

  std::string path;
  std::optional<Descriptor> folder, file;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_CLI_RUNLOCK_H
