/// \file
/// Arrays as text, such as `[[1, 2], [3, 4]]`.

#ifndef SHOAL_RUNTIME_FORMATS_LITERAL_H
#define SHOAL_RUNTIME_FORMATS_LITERAL_H

#include "Runtime/Array/HostArray.h"

#include <functional>
#include <iosfwd>

namespace shoal::runtime {

/// Whether `text` is meant as a literal rather than as a file's name.
bool isLiteral(const std::string &text);

HostArray parseLiteral(const std::string &text, const ElementType &type);

/// Returns the address of the element at an index.
using ElementFinder = std::function<const std::byte *(const Shape &index)>;

/// Prints an array with one row to a line. Of a large one it prints, and looks
/// at, only the ends of each axis.
void printLiteral(std::ostream &out, const Shape &shape,
                  const ElementType &type, const ElementFinder &find);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_FORMATS_LITERAL_H
