#include "Support/TempFile.h"

#include "shoal/Runtime/Error.h"

#include <atomic>
#include <fcntl.h>
#include <sched.h>
#include <set>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

namespace shoal::runtime {

int64_t TempFile::maxHeld() { return sysconf(_SC_OPEN_MAX) / 8; }

static std::atomic_flag locked;
static int64_t heldCount = 0;
/// Every temporary file that has a name. It is never destroyed, as a signal may
/// come while the process exits.
static std::set<std::string> *named = nullptr;

static void acquire() {
  while (locked.test_and_set())
    sched_yield();
}

TempFile::Lock::Lock() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  acquire();
}

TempFile::Lock::~Lock() {
  locked.clear();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

/// Removes the temporary file at `path` if no process holds its lock.
static void sweep(const std::string &path) {
  int number = open(path.c_str(), O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (number < 0)
    return;
  struct stat opened, now;
  if (flock(number, LOCK_EX | LOCK_NB) == 0 && fstat(number, &opened) == 0 &&
      lstat(path.c_str(), &now) == 0 && opened.st_ino == now.st_ino)
    unlink(path.c_str());
  close(number);
}

bool TempFile::takeName(const std::function<bool(const char *)> &create) {
  for (int64_t serial = 0;; ++serial) {
    std::string path = concat(stem, serial);
    if (create(path.c_str())) {
      name = *named->insert(path).first;
      return true;
    }
    if (errno != EEXIST)
      return false;
  }
}

TempFile::TempFile(const std::filesystem::path &file, mode_t mode,
                   const std::string &context) {
  Lock lock;
  if (!named)
    named = new std::set<std::string>;
  bool holds = heldCount < maxHeld();
  stem = file.parent_path() / concat(".shoal-", std::hex,
                                     std::hash<std::string>()(file.filename()),
                                     holds ? "-" : "-unlocked-");
  sweep(holds ? stem + "0" : "");
  unlink(backupPath().c_str());

  int number = -1;
  if (holds && ::access("/proc/self/fd", X_OK) == 0)
    number =
        open(file.parent_path().c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
  if (number < 0)
    takeName([&](const char *path) {
      number = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
      return number >= 0;
    });
  Descriptor opened(number, context);
  access = name.empty() ? concat("/proc/self/fd/", number) : name;
  if (holds) {
    flock(number, LOCK_EX | LOCK_NB);
    held.emplace(std::move(opened));
    ++heldCount;
  }
}

TempFile::~TempFile() {
  Lock lock;
  if (named->erase(name))
    unlink(name.c_str());
  heldCount -= held.has_value();
}

bool TempFile::moveTo(const std::string &target, const Lock &) {
  auto link = [&](const char *path) {
    return linkat(AT_FDCWD, access.c_str(), AT_FDCWD, path,
                  AT_SYMLINK_FOLLOW) == 0;
  };
  // No system call puts a nameless file in the place of another.
  if (name.empty() && link(target.c_str()))
    return true;
  if ((name.empty() && !takeName(link)) ||
      rename(name.c_str(), target.c_str()) != 0)
    return false;
  named->erase(std::exchange(name, ""));
  return true;
}

void TempFile::abandonAll() {
  acquire();
  if (named)
    for (const std::string &path : *named)
      unlink(path.c_str());
}

} // namespace shoal::runtime
