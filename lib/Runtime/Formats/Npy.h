/// \file
/// NumPy's `.npy` files.

#ifndef SHOAL_RUNTIME_FORMATS_NPY_H
#define SHOAL_RUNTIME_FORMATS_NPY_H

#include "Runtime/Array/HostArray.h"

namespace shoal::runtime {

/// Maps the array in a file of version 1, 2 or 3. Errors name `path`.
HostArray readNpy(const std::string &path);
/// The same for such a file within another.
HostArray parseNpy(const Excerpt &npy);

/// Returns the bytes that go before the elements, in row-major order.
std::string npyHeader(const Shape &shape, const ElementType &type);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_FORMATS_NPY_H
