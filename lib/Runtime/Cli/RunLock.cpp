#include "Runtime/Cli/RunLock.h"

#include "Runtime/Array/Digest.h"
#include "Runtime/Array/SplitMix.h"

#include "shoal/Runtime/Error.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

namespace shoal::runtime {

namespace fs = std::filesystem;

RunLock::RunLock(std::string given) : path(std::move(given)) {
  fs::path target = fs::absolute(path);
  while (fs::is_symlink(target))
    target = target.parent_path() / fs::read_symlink(target);
  folder.emplace(Descriptor::open(target.parent_path(), O_RDONLY | O_DIRECTORY,
                                  concat("cannot lock '", path, "'")));
  // Two runs that start together see each other, so both step back for a while.
  for (int tries = 0; !tryName(target.filename()); ++tries) {
    if (tries == 20)
      failTaken();
    usleep(draw(getpid(), tries) % 10000);
  }
  renew();
}

/// A folder can be locked only for reading, which excludes nobody. But a run
/// can see whether another has done the same.
bool RunLock::tryName(const fs::path &name) {
  auto request = [&](int command, short type) {
    struct flock byte{};
    byte.l_type = type;
    byte.l_start = digestBytes(std::as_bytes(std::span(name.native()))) >> 2;
    byte.l_len = 1;
    return fcntl(folder->get(), command, &byte) == 0 ? byte.l_type : F_UNLCK;
  };
  request(F_OFD_SETLK, F_RDLCK);
  if (request(F_OFD_GETLK, F_WRLCK) == F_UNLCK)
    return true;
  request(F_OFD_SETLK, F_UNLCK);
  return false;
}

void RunLock::renew() {
  std::error_code absent;
  if (!fs::exists(path, absent) ||
      (file &&
       fs::equivalent(path, concat("/proc/self/fd/", file->get()), absent)))
    return;
  Descriptor now =
      Descriptor::open(path, O_RDWR, concat("cannot lock '", path, "'"));
  if (flock(now.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    failTaken();
  file.emplace(std::move(now));
}

void RunLock::failTaken() const {
  fail("cannot use the checkpoint '", path,
       "': another run is using it; wait for that one to end, or give this one "
       "another --checkpoint");
}

} // namespace shoal::runtime
