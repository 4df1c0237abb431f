/// \file
/// AddressSanitizer cannot see a read past the end of a mapped file, so here a
/// `Mapping` is a block on the heap of just the file's size.

#include "Fuzz.h"

#include "Data/Source.h"
#include "shoal/Runtime/Error.h"

#include <fcntl.h>

namespace shoal::runtime {

static std::string_view contents;

std::string asFile(std::string_view bytes) {
  contents = bytes;
  return "input";
}

Mapping::Mapping(const Descriptor &, Access)
    : start(new std::byte[contents.size()]), bytes(std::ssize(contents)) {
  contents.copy(reinterpret_cast<char *>(start), contents.size());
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
  Tensor tensor;
  tensor.type = findElementType(name == "raw16"         ? "bf16"
                                : name == "raw8"        ? "f8E5M2"
                                : name.starts_with('u') ? name.substr(1)
                                                        : name);
  if (!tensor.type || !HostArray::serves(name, *tensor.type))
    return;
  tensor.shape = array.shape;
  tensor.shared = {{0}};
  HostLayout layout(tensor, 1);
  std::vector<std::byte> local(layout.localBytes());
  makeArraySource(array, tensor, layout, 1)->load(0, 0, local.data());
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
