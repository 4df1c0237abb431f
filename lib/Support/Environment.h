/// \file
/// Environment variables, by which launchers and NVIDIA's libraries are told
/// things. They are only set while the runtime has no threads at work.

#ifndef SHOAL_SUPPORT_ENVIRONMENT_H
#define SHOAL_SUPPORT_ENVIRONMENT_H

#include <cstdlib>
#include <string>

namespace shoal::runtime {

// NOLINTBEGIN(concurrency-mt-unsafe)

/// Empty if the variable is not set.
inline std::string readVariable(const char *name) {
  const char *value = std::getenv(name);
  return value ? value : "";
}

inline void setVariable(const char *name, const std::string &value) {
  setenv(name, value.c_str(), /*replace=*/1);
}

/// Leaves a value that the user has set.
inline void setDefaultVariable(const char *name, const char *value) {
  setenv(name, value, /*replace=*/0);
}

// NOLINTEND(concurrency-mt-unsafe)

} // namespace shoal::runtime

#endif // SHOAL_SUPPORT_ENVIRONMENT_H
