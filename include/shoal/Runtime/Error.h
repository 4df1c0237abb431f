/// \file
/// How the runtime fails.

#ifndef SHOAL_RUNTIME_ERROR_H
#define SHOAL_RUNTIME_ERROR_H

#include <sstream>
#include <stdexcept>

namespace shoal::runtime {

/// A failure to tell the user about. The message is a lower-case fragment that
/// says where it happened, what was expected and what was found. It is never
/// thrown through MLIR or generated code.
class Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// Joins the printed forms of `parts`.
template <typename... Parts>
std::string concat(const Parts &...parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

/// Throws an `Error` whose message joins `parts`.
template <typename... Parts>
[[noreturn]] void fail(const Parts &...parts) {
  throw Error(concat(parts...));
}

/// Throws an `Error` with no message, for a failure that has been printed.
[[noreturn]] inline void failQuietly() { throw Error(""); }

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_ERROR_H
