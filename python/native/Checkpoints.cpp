/// \file
/// Reads and writes `.safetensors` files as the tools do.

#include "Gil.h"

#include "Bindings.h"
#include "Formats/Safetensors.h"
#include "shoal/Runtime/OutputFiles.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace shoal::python {

using namespace runtime;

/// A key, an element type, its size, and a shape.
using Entry = std::tuple<std::string, std::string, int64_t, Shape>;

/// `fetch` gives each entry's bytes in turn, so only one is on the host at
/// once.
static void write(const nb::bytes &path, const std::vector<Entry> &described,
                  const nb::callable &fetch) {
  std::list<ElementType> types;
  std::vector<SafetensorsEntry> entries;
  entries.reserve(described.size());
  for (const auto &[key, type, bytes, shape] : described)
    entries.push_back(
        {key, shape, &types.emplace_back(ElementType{type, {}, bytes})});
  std::string header = safetensorsHeader(entries);

  OutputFiles files;
  const OutputFile &file = files.add(toString(path));
  int64_t total = std::ssize(header);
  for (const SafetensorsEntry &entry : entries)
    total += byteCount(entry.shape, entry.type->bytes).value_or(0);
  file.reserve(total);
  file.write(header);
  for (size_t i = 0; i < entries.size(); ++i) {
    auto bytes = nb::cast<ConstBytes>(fetch(i));
    WithoutGil unlocked;
    file.write({reinterpret_cast<const char *>(bytes.data()), bytes.nbytes()},
               std::ssize(header) + entries[i].offset);
  }
  WithoutGil unlocked;
  file.sync();
  files.commit();
}

/// Returns each array's type, shape and bytes, which keep the file mapped,
/// and a function that gives up the pages that have been read.
static nb::dict read(const nb::bytes &path) {
  nb::dict arrays;
  for (auto &[key, found] : readSafetensors(toString(path))) {
    auto *array = new HostArray(std::move(found));
    nb::capsule owner(array, [](void *owned) noexcept {
      delete static_cast<HostArray *>(owned);
    });
    size_t size = array->file->size() - array->offset;
    nb::ndarray<nb::numpy, const uint8_t> rest(array->data(), {size}, owner);
    arrays[toText(key)] = nb::make_tuple(
        toText(array->typeName), array->shape, rest,
        nb::cpp_function([file = array->file] { file->release(); }));
  }
  return arrays;
}

void bindCheckpoints(nb::module_ &module) {
  module.def("write_safetensors", write);
  module.def("read_safetensors", read);
}

} // namespace shoal::python
