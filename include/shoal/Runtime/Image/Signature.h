/// \file
/// What a compiled program takes and returns, and where each replica keeps it.

#ifndef SHOAL_RUNTIME_IMAGE_SIGNATURE_H
#define SHOAL_RUNTIME_IMAGE_SIGNATURE_H

#include "shoal/Runtime/Image/Layout.h"

#include <optional>
#include <string>

namespace shoal::runtime {

/// An argument or a result.
struct Tensor : Layout {
  std::string name;
  /// "file:line:column" of its declaration.
  std::string location;
  /// Whether it has a new value in every step.
  bool stream = false;
  /// The buffer of the signature that holds it.
  int64_t buffer = 0;
  /// For state: the result that is this argument's value in the next step. The
  /// two have the same storage and layout.
  std::optional<int64_t> next;
};

struct Signature {
  std::vector<Tensor> arguments;
  std::vector<Tensor> results;
  /// The size of each buffer that a replica passes to the entry function. A
  /// step writes only those that hold a result.
  std::vector<int64_t> bufferBytes;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_IMAGE_SIGNATURE_H
