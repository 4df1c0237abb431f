#include "shoal/Runtime/OutputFiles.h"

#include "Files/Descriptor.h"
#include "shoal/Runtime/Error.h"

#include <algorithm>
#include <atomic>
#include <csignal>
#include <fcntl.h>
#include <filesystem>
#include <sched.h>
#include <set>
#include <sys/stat.h>
#include <unistd.h>
#include <vector>

namespace fs = std::filesystem;

namespace shoal::runtime {
namespace {

/// Guards `drafts` against other threads and against signal handlers, which
/// cannot run on a thread that holds it.
class DraftsLock {
public:
  DraftsLock() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    acquire();
  }
  ~DraftsLock() {
    held.clear();
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  static void acquire() {
    while (held.test_and_set())
      sched_yield();
  }

private:
  static inline std::atomic_flag held;
  sigset_t before;
};

} // namespace

/// Every draft that exists. It is never destroyed, as a signal may come while
/// the process exits.
static std::set<std::string> *drafts = nullptr;

static std::string cannotWrite(const std::string &path) {
  return concat("cannot write '", path, "'");
}

/// Makes an empty draft in `folder`, and returns its path.
static std::string makeDraft(const fs::path &folder, mode_t mode,
                             const std::string &context) {
  DraftsLock lock;
  static int64_t serial = 0;
  if (!drafts)
    drafts = new std::set<std::string>;
  while (true) {
    std::string path = folder / concat(".shoal-", getpid(), "-", serial++);
    int number =
        open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (number < 0 && errno == EEXIST)
      continue;
    Descriptor(number, context).close();
    return *drafts->insert(path).first;
  }
}

/// Follows symbolic links, even to a file that does not exist yet. It stops in
/// /proc, whose links stand for open files rather than for paths.
static fs::path resolve(fs::path path, const std::string &context) {
  for (int hops = 0; hops < 40; ++hops) {
    std::error_code error;
    fs::path folder =
        fs::canonical(path.has_parent_path() ? path.parent_path() : ".", error);
    if (error)
      failSystem(context, error.value());
    path = folder / path.filename();
    fs::path next = fs::read_symlink(path, error);
    if (error || path.native().starts_with("/proc/"))
      return path;
    path = folder / next;
  }
  failSystem(context, ELOOP);
}

OutputFile::OutputFile(std::string path) : given(std::move(path)) {
  std::string context = cannotWrite(given);
  struct stat status, other;
  bool exists = stat(given.c_str(), &status) == 0;
  if (!exists && (errno != ENOENT || given.empty()))
    failSystem(context);
  if (exists && S_ISDIR(status.st_mode))
    failSystem(context, EISDIR);
  target = resolve(given, context);

  if (exists && (!S_ISREG(status.st_mode) || target.starts_with("/proc/"))) {
    if (S_ISCHR(status.st_mode) && stat("/dev/null", &other) == 0 &&
        status.st_rdev == other.st_rdev)
      kind = Kind::Null;
    else if (fstat(STDOUT_FILENO, &other) == 0 &&
             status.st_dev == other.st_dev && status.st_ino == other.st_ino)
      kind = Kind::StandardOutput;
    else
      kind = Kind::Device;
  }
  if (exists && kind != Kind::StandardOutput &&
      access(given.c_str(), W_OK) != 0)
    failSystem(context);

  // A draft is no more readable than the file that it replaces.
  mode_t mode = exists ? (status.st_mode & 0777) | 0600 : 0666;
  if (kind == Kind::Regular)
    draft = makeDraft(fs::path(target).parent_path(), mode, context);
  else if (kind != Kind::Null)
    draft = makeDraft(temporaryFolder(), 0600,
                      concat(context, " by way of '", temporaryFolder(), "'"));
}

OutputFile::~OutputFile() {
  DraftsLock lock;
  if (drafts && drafts->erase(draft))
    unlink(draft.c_str());
}

void OutputFile::write(std::string_view bytes, int64_t offset) const {
  if (isDiscarded())
    return;
  Descriptor file = Descriptor::open(draft, O_WRONLY, cannotWrite(given));
  if (lseek(file.get(), offset, SEEK_SET) < 0)
    file.fail();
  file.write(bytes);
  file.close();
}

void OutputFile::reserve(int64_t bytes) const {
  if (!isDiscarded())
    Descriptor::open(draft, O_RDWR, cannotWrite(given)).reserve(bytes);
}

void OutputFile::send() const {
  std::string context = cannotWrite(given), buffer;
  Descriptor from = Descriptor::open(draft, O_RDONLY, context);
  Descriptor to = kind == Kind::StandardOutput
                      ? Descriptor(dup(STDOUT_FILENO), context)
                      : Descriptor::open(given, O_WRONLY | O_APPEND, context);
  for (std::string_view bytes; !(bytes = from.readSome(buffer)).empty();)
    to.write(bytes);
  to.close();
}

static std::string protectedPath;

void OutputFiles::protect(const std::string &path) { protectedPath = path; }

const OutputFile &OutputFiles::add(const std::string &path) {
  std::error_code absent;
  if (fs::is_regular_file(path, absent) &&
      fs::equivalent(path, protectedPath, absent))
    fail("expected an output other than the program itself, but got '", path,
         "'");
  std::list<OutputFile> added;
  const OutputFile &file = added.emplace_back(path);
  auto same = std::ranges::find(files, file.target, &OutputFile::target);
  if (same != files.end() && !file.isDiscarded())
    fail("expected a different file for each output, but '", same->given,
         "' and '", path, "' are the same file");
  files.splice(files.end(), added);
  return file;
}

void OutputFiles::commit() {
  // What was sent cannot be taken back, but sending is what is likely to fail.
  using Kind = OutputFile::Kind;
  for (const OutputFile &file : files)
    if (file.kind == Kind::StandardOutput || file.kind == Kind::Device)
      file.send();

  // A second link keeps each old file, to put back if a later rename fails.
  struct Replaced {
    const char *target;
    std::string backup;
    bool existed;
  };
  std::vector<Replaced> replaced;
  DraftsLock lock;
  for (const OutputFile &file : files) {
    if (file.kind != Kind::Regular)
      continue;
    const char *target = file.target.c_str();
    struct stat old;
    Replaced entry{target, file.draft + ".old", stat(target, &old) == 0};
    if (entry.existed)
      chmod(file.draft.c_str(), old.st_mode & 0777);
    if (!entry.existed || link(target, entry.backup.c_str()) != 0)
      entry.backup.clear();
    if (rename(file.draft.c_str(), target) != 0) {
      int code = errno;
      unlink(entry.backup.c_str());
      for (const Replaced &undo : replaced)
        undo.existed ? rename(undo.backup.c_str(), undo.target)
                     : unlink(undo.target);
      failSystem(cannotWrite(file.given), code);
    }
    drafts->erase(file.draft);
    replaced.push_back(std::move(entry));
  }
  for (const Replaced &entry : replaced)
    unlink(entry.backup.c_str());
}

bool OutputFiles::includesStandardOutput() const {
  return std::ranges::count(files, OutputFile::Kind::StandardOutput,
                            &OutputFile::kind) > 0;
}

void OutputFiles::abandonAll() {
  DraftsLock::acquire();
  if (drafts)
    for (const std::string &draft : *drafts)
      unlink(draft.c_str());
}

} // namespace shoal::runtime
