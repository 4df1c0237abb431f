/// \file
/// How errors refer to tensors.

#ifndef SHOAL_RUNTIME_IMAGE_NAMING_H
#define SHOAL_RUNTIME_IMAGE_NAMING_H

#include "shoal/Runtime/Image/Signature.h"

#include <span>

namespace shoal::runtime {

/// Returns "model.mlir:3:7: argument 'w'", where `role` is "argument".
std::string describe(std::string_view role, const Tensor &tensor);

/// Returns "'a', 'b'", "none", or the first few and how many more there are.
std::string listNames(std::span<const std::string> names);
std::string listNames(std::span<const Tensor> tensors);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_IMAGE_NAMING_H
