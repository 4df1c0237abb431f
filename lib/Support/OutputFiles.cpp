#include "shoal/Support/OutputFiles.h"

#include "Support/Mapping.h"
#include "Support/TempFile.h"
#include "shoal/Runtime/Error.h"

#include <algorithm>
#include <fcntl.h>
#include <filesystem>
#include <map>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <vector>

namespace fs = std::filesystem;

namespace shoal::runtime {
namespace {

/// Makes processes that update one file take turns, by a lock file that exists
/// only meanwhile.
class LockFile {
public:
  LockFile(std::string name, const std::string &context)
      : path(std::move(name)) {
    struct stat held, named;
    do {
      file.emplace(
          open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666),
          context);
      flock(file->get(), LOCK_EX);
    } while (fstat(file->get(), &held) == 0 &&
             (lstat(path.c_str(), &named) != 0 || named.st_ino != held.st_ino));
  }
  ~LockFile() { unlink(path.c_str()); }

private:
  std::string path;
  std::optional<Descriptor> file;
};

} // namespace

static std::string cannotWrite(const std::string &path) {
  return concat("cannot write '", path, "'");
}

/// Is empty if there is no such file.
static std::string versionOf(const std::string &path) {
  struct stat status;
  if (stat(path.c_str(), &status) != 0)
    return "";
  return concat(status.st_ino, ' ', status.st_size, ' ', status.st_mtim.tv_sec,
                ' ', status.st_mtim.tv_nsec);
}

/// It stops in /proc, whose links stand for open files rather than for paths.
std::string OutputFile::resolve(const std::string &path) {
  std::string context = cannotWrite(path);
  fs::path file = path;
  for (int hops = 0; hops < 40; ++hops) {
    std::error_code error;
    fs::path folder =
        fs::canonical(file.has_parent_path() ? file.parent_path() : ".", error);
    if (error)
      failSystem(context, error.value());
    file = folder / file.filename();
    fs::path next = fs::read_symlink(file, error);
    if (error || file.native().starts_with("/proc/"))
      return file;
    file = folder / next;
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
  target = resolve(given);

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
  createTemp();
}

void OutputFile::createTemp() {
  std::string context = cannotWrite(given);
  version = versionOf(target);
  // A temporary file is no more readable than the file that it replaces.
  struct stat status;
  mode_t mode =
      stat(given.c_str(), &status) == 0 ? (status.st_mode & 0777) | 0600 : 0666;
  if (kind == Kind::Regular)
    temp = std::make_unique<TempFile>(target, mode, context);
  else if (kind != Kind::Null)
    temp = std::make_unique<TempFile>(
        fs::path(temporaryFolder()) / concat(getpid()), 0600,
        concat(context, " by way of '", temporaryFolder(), "'"));
}

OutputFile::~OutputFile() = default;

const std::string &OutputFile::tempPath() const {
  return temp ? temp->path() : given;
}

void OutputFile::write(std::string_view bytes, int64_t offset) const {
  if (isDiscarded())
    return;
  Descriptor file = Descriptor::open(tempPath(), O_WRONLY, cannotWrite(given));
  if (lseek(file.get(), offset, SEEK_SET) < 0)
    file.fail();
  file.write(bytes);
  file.close();
}

void OutputFile::copy(const Mapping &from, std::string_view bytes,
                      int64_t offset) const {
  int64_t first = bytes.data() - from.text().data();
  for (int64_t at = 0; at < std::ssize(bytes); at += Mapping::blockBytes) {
    write(bytes.substr(at, Mapping::blockBytes), offset + at);
    from.release(first + at, first + at + Mapping::blockBytes);
  }
}

void OutputFile::reserve(int64_t bytes) const {
  if (!isDiscarded())
    Descriptor::open(tempPath(), O_RDWR, cannotWrite(given)).reserve(bytes);
}

void OutputFile::sync() const {
  if (kind != Kind::Regular)
    return;
  Descriptor file = Descriptor::open(tempPath(), O_RDWR, cannotWrite(given));
  if (fdatasync(file.get()) != 0 && errno != EINVAL)
    file.fail();
}

void OutputFile::send() const {
  std::string context = cannotWrite(given), buffer;
  Descriptor from = Descriptor::open(tempPath(), O_RDONLY, context);
  Descriptor to = kind == Kind::StandardOutput
                      ? Descriptor(dup(STDOUT_FILENO), context)
                      : Descriptor::open(given, O_WRONLY | O_APPEND, context);
  for (std::string_view bytes; !(bytes = from.readSome(buffer)).empty();)
    to.write(bytes);
  to.close();
}

static std::string protectedPath;

void OutputFiles::protect(const std::string &path) { protectedPath = path; }

const OutputFile &
OutputFiles::add(const std::string &path,
                 std::function<void(const std::string &)> redo) {
  std::error_code absent;
  if (fs::is_regular_file(path, absent) &&
      fs::equivalent(path, protectedPath, absent))
    fail("expected an output other than the program itself, but got '", path,
         "'");
  std::list<OutputFile> added;
  OutputFile &file = added.emplace_back(path);
  file.redo = std::move(redo);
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

  // All processes take their locks in one order, so that none waits for ever.
  std::map<std::string, OutputFile *> updates;
  for (OutputFile &file : files)
    if (file.kind == Kind::Regular && file.redo)
      updates[file.target] = &file;
  std::list<LockFile> locks;
  for (const auto &[target, file] : updates) {
    if (std::ssize(locks) < TempFile::maxHeld())
      locks.emplace_back(file->temp->lockPath(), cannotWrite(file->given));
    if (versionOf(target) != file->version) {
      std::unique_ptr<TempFile> first = std::move(file->temp);
      file->createTemp();
      file->redo(first->path());
    }
    // What the temporary file keeps of the old file may have no other copy.
    if (!file->version.empty())
      file->sync();
  }

  // A second link keeps each old file, to put back if a later rename fails.
  struct Replaced {
    const char *target;
    std::string backup;
    bool existed;
  };
  std::vector<Replaced> replaced;
  TempFile::Lock lock;
  for (const OutputFile &file : files) {
    if (file.kind != Kind::Regular)
      continue;
    const char *target = file.target.c_str();
    struct stat old;
    Replaced entry{target, file.temp->backupPath(), stat(target, &old) == 0};
    if (entry.existed) {
      // Only root may keep the owner, but any member may keep the group.
      const char *temp = file.tempPath().c_str();
      chmod(temp, old.st_mode & 0777);
      std::ignore = chown(temp, -1, old.st_gid);
      std::ignore = chown(temp, old.st_uid, -1);
    }
    if (!entry.existed || &file == &files.back() ||
        link(target, entry.backup.c_str()) != 0)
      entry.backup.clear();
    if (!file.temp->moveTo(file.target, lock)) {
      int code = errno;
      unlink(entry.backup.c_str());
      for (const Replaced &undo : replaced)
        undo.existed ? rename(undo.backup.c_str(), undo.target)
                     : unlink(undo.target);
      failSystem(cannotWrite(file.given), code);
    }
    replaced.push_back(std::move(entry));
  }
  for (const Replaced &entry : replaced)
    unlink(entry.backup.c_str());
}

bool OutputFiles::includesStandardOutput() const {
  return std::ranges::count(files, OutputFile::Kind::StandardOutput,
                            &OutputFile::kind) > 0;
}

void OutputFiles::abandonAll() { TempFile::abandonAll(); }

} // namespace shoal::runtime
