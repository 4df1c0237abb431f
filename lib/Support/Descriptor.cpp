#include "Support/Descriptor.h"

#include "shoal/Runtime/Error.h"

#include <cctype>
#include <cstdlib>
#include <fcntl.h>
#include <sys/statvfs.h>
#include <system_error>
#include <unistd.h>

namespace shoal::runtime {

void failSystem(const std::string &what, int code) {
  std::string reason = std::generic_category().message(code);
  reason[0] = static_cast<char>(std::tolower(reason[0]));
  fail(what, ": ", reason);
}

std::string readFile(const std::string &path, size_t enough,
                     const std::string &context) {
  Descriptor file = Descriptor::open(path, O_RDONLY, context);
  std::string text, buffer(1 << 16, '\0');
  while (text.size() < enough) {
    std::string_view part = file.readSome(buffer);
    if (part.empty())
      break;
    text += part;
  }
  return text;
}

std::string temporaryFolder() {
  const char *folder = secure_getenv("TMPDIR");
  return folder && *folder ? folder : "/tmp";
}

Descriptor::Descriptor(int number, const std::string &context)
    : number(number) {
  if (number < 0)
    failSystem(context);
  this->context = context;
}

Descriptor::~Descriptor() {
  if (number >= 0)
    ::close(number);
}

Descriptor Descriptor::open(const std::string &path, int flags,
                            const std::string &context) {
  return {::open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY), context};
}

Descriptor Descriptor::scratch() {
  std::string path = temporaryFolder() + "/shoal-XXXXXX";
  std::string context =
      concat("cannot write a temporary file in '", temporaryFolder(), "'");
  Descriptor file(mkostemp(path.data(), O_CLOEXEC), context);
  unlink(path.c_str());
  return file;
}

std::string_view Descriptor::readSome(std::string &buffer) const {
  buffer.resize(1 << 16);
  ssize_t count = 0;
  while ((count = read(number, buffer.data(), buffer.size())) < 0)
    if (errno != EINTR)
      fail();
  return {buffer.data(), static_cast<size_t>(count)};
}

void Descriptor::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    ssize_t count = ::write(number, bytes.data(), bytes.size());
    if (count >= 0)
      bytes.remove_prefix(count);
    else if (errno != EINTR)
      fail();
  }
}

void Descriptor::reserve(int64_t bytes) const {
  if (bytes == 0)
    return;
  // A hopeless allocation would fill the disk, for everyone, before it failed.
  struct statvfs disk;
  if (fstatvfs(number, &disk) == 0 && disk.f_blocks > 0 &&
      static_cast<uint64_t>(bytes) > disk.f_bfree * disk.f_frsize)
    runtime::fail(context, ": it needs ", bytes, " bytes, but the disk has ",
                  disk.f_bfree * disk.f_frsize, " free");
  if (int code = posix_fallocate(number, 0, bytes))
    fail(code);
}

void Descriptor::close() {
  if (::close(release()) != 0 && errno != EINTR)
    fail();
}

} // namespace shoal::runtime
