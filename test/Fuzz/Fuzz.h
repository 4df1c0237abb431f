/// \file
/// What the fuzzers share. A reader may refuse its input with an `Error`; any
/// other exception, and any report of a sanitizer, is a finding.

#ifndef SHOAL_TEST_FUZZ_FUZZ_H
#define SHOAL_TEST_FUZZ_FUZZ_H

#include "Runtime/Array/HostArray.h"

namespace shoal::runtime {

/// Each fuzzer defines this.
void fuzz(std::string_view bytes);

/// Returns a path at which `mapInput` finds `bytes`.
std::string asFile(std::string_view bytes);

/// Loads `array` as an argument of its own type and shape, if it serves one.
void loadAsArgument(const HostArray &array);

} // namespace shoal::runtime

#endif // SHOAL_TEST_FUZZ_FUZZ_H
