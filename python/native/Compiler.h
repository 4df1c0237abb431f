/// \file
/// The compiler's C interface, in the types that the bindings convert.

#ifndef SHOAL_PYTHON_COMPILER_H
#define SHOAL_PYTHON_COMPILER_H

#include "shoal/Runtime/Image.h"

#include <map>

namespace shoal::python {

/// Returns each compile option's flag, and whether it takes a value.
std::map<std::string, bool> compileFlags();

/// Compiles MLIR text or bytecode, which messages call `name`, with the options
/// in `words`. Returns the image and the warnings, or fails with the errors.
std::pair<runtime::Image, std::string>
compile(std::string_view source, const std::string &name,
        const std::vector<std::string> &words);

/// Returns a text that changes with the compiler's build and the processor.
std::string compilerIdentity();

} // namespace shoal::python

#endif // SHOAL_PYTHON_COMPILER_H
