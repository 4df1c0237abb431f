/// \file
/// Reads archives and writes `.safetensors` files, as the tools do.

#include "Gil.h"

#include "Bindings.h"
#include "Runtime/Formats/Archive.h"
#include "Runtime/Formats/Safetensors.h"

#include <nanobind/stl/map.h>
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
                  const SafetensorsMetadata &metadata,
                  const nb::callable &fetch) {
  std::list<ElementType> types;
  std::vector<SafetensorsEntry> entries;
  entries.reserve(described.size());
  for (const auto &[key, type, bytes, shape] : described)
    entries.push_back(
        {key, shape, &types.emplace_back(ElementType{type, {}, bytes})});

  OutputFiles files;
  const OutputFile &file = files.add(toString(path));
  startSafetensors(file, entries, metadata);
  for (size_t i = 0; i < entries.size(); ++i) {
    auto bytes = nb::cast<ConstBytes>(fetch(i));
    WithoutGil unlocked;
    file.write({reinterpret_cast<const char *>(bytes.data()), bytes.nbytes()},
               entries[i].offset);
  }
  WithoutGil unlocked;
  file.sync();
  files.commit();
}

/// The array's bytes keep the file mapped.
static nb::tuple read(const Archive &archive, const std::string &key) {
  auto array = [&] {
    WithoutGil unlocked;
    return std::make_unique<HostArray>(archive.read(key));
  }();
  const HostArray &found = *array;
  nb::capsule owner(array.release(), [](void *owned) noexcept {
    delete static_cast<HostArray *>(owned);
  });
  size_t size = found.file->size() - found.offset;
  return nb::make_tuple(
      toText(found.typeName), found.bigEndian, found.shape, found.strides,
      nb::ndarray<nb::numpy, const uint8_t>(found.data(), {size}, owner),
      nb::cpp_function([file = found.file] { file->release(); }));
}

void bindCheckpoints(nb::module_ &module) {
  module.def("write_safetensors", write);
  nb::class_<Archive>(module, "Archive")
      .def("__init__",
           [](Archive *self, const nb::bytes &path) {
             new (self) Archive(toString(path));
           })
      .def("keys", &Archive::keys)
      .def("metadata", &Archive::metadata)
      .def("read", read);
}

} // namespace shoal::python
