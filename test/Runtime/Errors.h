/// \file
/// Looks at what the runtime throws.

#ifndef SHOAL_TEST_RUNTIME_ERRORS_H
#define SHOAL_TEST_RUNTIME_ERRORS_H

#include "shoal/Runtime/Error.h"

#include <functional>

namespace shoal::runtime {

/// Returns the message of the `Error` that `action` throws.
inline std::string messageOf(const std::function<void()> &action) {
  try {
    action();
  } catch (const Error &error) {
    return error.what();
  }
  return "no error";
}

} // namespace shoal::runtime

#endif // SHOAL_TEST_RUNTIME_ERRORS_H
