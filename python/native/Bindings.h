/// \file
/// What the files that define the module share.

#ifndef SHOAL_PYTHON_BINDINGS_H
#define SHOAL_PYTHON_BINDINGS_H

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <string>

namespace shoal::python {

namespace nb = nanobind;

using Bytes = nb::ndarray<uint8_t, nb::c_contig, nb::device::cpu>;
using ConstBytes = nb::ndarray<const uint8_t, nb::c_contig, nb::device::cpu>;

/// Messages quote files and names, which need not be UTF-8.
inline nb::object toText(std::string_view text) {
  return nb::steal(
      PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

inline std::string toString(const nb::bytes &bytes) {
  return {bytes.c_str(), bytes.size()};
}

void bindCheckpoints(nb::module_ &module);
void bindCompiler(nb::module_ &module);

} // namespace shoal::python

#endif // SHOAL_PYTHON_BINDINGS_H
