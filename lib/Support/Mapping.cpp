#include "Support/Mapping.h"

#include "shoal/Runtime/Error.h"

#include <algorithm>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

namespace shoal::runtime {

static struct stat statusOf(const Descriptor &file) {
  struct stat status;
  if (fstat(file.get(), &status) != 0)
    file.fail();
  return status;
}

Mapping::Mapping(const Descriptor &file, Access access)
    : bytes(statusOf(file).st_size) {
  if (bytes == 0)
    return;
  bool writes = access == Access::Write;
  void *address = mmap(nullptr, bytes, PROT_READ | (writes ? PROT_WRITE : 0),
                       writes ? MAP_SHARED : MAP_PRIVATE, file.get(), 0);
  if (address == MAP_FAILED)
    file.fail();
  start = static_cast<std::byte *>(address);
}

Mapping::~Mapping() {
  if (start)
    munmap(start, bytes);
}

/// Advises on [begin, end), from the start of the huge page that holds `begin`:
/// one fault may map all of that.
static void advise(const Mapping &mapping, int64_t begin, int64_t end,
                   int advice) {
  constexpr int64_t hugePage = 2 << 20;
  begin -= begin % hugePage;
  end = std::min(end, mapping.size());
  if (begin < end)
    madvise(mapping.data() + begin, end - begin, advice);
}

void Mapping::prefetch(int64_t begin, int64_t end) const {
  advise(*this, begin, end, MADV_WILLNEED);
}

void Mapping::release(int64_t begin, int64_t end) const {
  advise(*this, begin, end, MADV_DONTNEED);
}

std::shared_ptr<const Mapping> mapInput(const std::string &path,
                                        std::string_view magic) {
  std::string context = concat("cannot read '", path, "'");
  Descriptor file = Descriptor::open(path, O_RDONLY, context);
  mode_t mode = statusOf(file).st_mode;
  if (S_ISREG(mode))
    return std::make_shared<Mapping>(file, Mapping::Access::Read);
  if (!S_ISFIFO(mode))
    fail(context, ": expected a file or a pipe, but found a ",
         S_ISDIR(mode) ? "directory" : "device");

  Descriptor copy = Descriptor::scratch();
  std::string buffer;
  for (std::string_view bytes; !(bytes = file.readSome(buffer)).empty();) {
    copy.write(bytes);
    size_t common = std::min(bytes.size(), magic.size());
    if (!magic.starts_with(bytes.substr(0, common)))
      break;
    magic.remove_prefix(common);
  }
  return std::make_shared<Mapping>(copy, Mapping::Access::Read);
}

} // namespace shoal::runtime
