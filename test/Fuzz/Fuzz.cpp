/// \file
/// AddressSanitizer cannot see a read past the end of a mapped file, so here a
/// `Mapping` is a block on the heap of just the file's size.

#include "Fuzz.h"

#include "Runtime/Array/Conversion.h"
#include "Runtime/Array/Source.h"
#include "shoal/Runtime/Error.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace shoal::runtime {

static std::string_view contents;

std::string asFile(std::string_view bytes) {
  contents = bytes;
  return "input";
}

/// The one regular file that a reader maps is a temporary one of its own.
Mapping::Mapping(const Descriptor &file, Access) {
  struct stat status;
  bool isScratch = fstat(file.get(), &status) == 0 && S_ISREG(status.st_mode);
  bytes = isScratch ? status.st_size : std::ssize(contents);
  start = new std::byte[bytes];
  if (!isScratch)
    contents.copy(reinterpret_cast<char *>(start), contents.size());
  else if (pread(file.get(), start, bytes, 0) != bytes)
    file.fail();
}
Mapping::~Mapping() { delete[] start; }
void Mapping::prefetch(int64_t, int64_t) const {}
void Mapping::release(int64_t, int64_t) const {}

std::shared_ptr<const Mapping> mapInput(const std::string &, std::string_view) {
  static const Descriptor none = Descriptor::open("/dev/null", O_RDONLY, "");
  return std::make_shared<Mapping>(none, Mapping::Access::Read);
}

void loadAsArgument(const HostArray &array) {
  std::string_view name = array.typeName;
  Layout tensor;
  tensor.type = findElementType(name == "raw16"         ? "bf16"
                                : name == "raw8"        ? "f8E5M2"
                                : name.starts_with('u') ? name.substr(1)
                                                        : name);
  if (!tensor.type || !HostArray::serves(name, *tensor.type))
    return;
  tensor.shape = array.shape;
  tensor.shared = {{0}};
  PieceMap map(tensor, 1);
  std::vector<std::byte> local(tensor.bytes());
  makeArraySource(array, map, /*isStream=*/false)(0, 0, local.data());

  for (const char *narrower : {"i32", "f16", "complex<f32>"})
    if (auto conversion = Conversion::find(name, *findElementType(narrower)))
      conversion->check(array, std::nullopt);
}

} // namespace shoal::runtime

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  try {
    shoal::runtime::fuzz({data, size});
  } catch (const shoal::runtime::Error &error) {
    // An empty message would end a tool in silence.
    if (!*error.what())
      throw;
  }
  return 0;
}
