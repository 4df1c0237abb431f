/// \file
/// One element as text. What is printed parses to the same value.

#ifndef SHOAL_RUNTIME_ARRAY_ELEMENTTEXT_H
#define SHOAL_RUNTIME_ARRAY_ELEMENTTEXT_H

#include "shoal/Runtime/Image/ElementType.h"

#include <cstddef>
#include <string>

namespace shoal::runtime {

/// Writes the value of `text` to `element`. Fails if it is not a value of
/// `type`; a float is rounded, but not to infinity.
void parseElement(const std::string &text, const ElementType &type,
                  std::byte *element);

std::string printElement(const std::byte *element, const ElementType &type);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_ARRAY_ELEMENTTEXT_H
