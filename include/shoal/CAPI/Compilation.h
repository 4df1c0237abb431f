/// \file
/// What a `ShoalCompilation` holds, for C++ callers that run the image at once
/// and so need not write and parse a compiled file.

#ifndef SHOAL_CAPI_COMPILATION_H
#define SHOAL_CAPI_COMPILATION_H

#include "shoal/CAPI/Compiler.h"
#include "shoal/Runtime/Image.h"

struct ShoalCompilation {
  std::string diagnostics;
  std::optional<shoal::runtime::Image> image;
  /// Is empty until `shoalCompiledFile` is called.
  std::string file;
};

#endif // SHOAL_CAPI_COMPILATION_H
