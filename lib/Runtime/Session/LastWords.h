/// \file
/// What a tool adds to its message if a signal ends it. A launcher answers one
/// process's death by sending SIGTERM to the rest, and this is all that then
/// tells which one it was.

#ifndef SHOAL_RUNTIME_SESSION_LASTWORDS_H
#define SHOAL_RUNTIME_SESSION_LASTWORDS_H

#include <atomic>

namespace shoal::runtime {

/// Null, or lines that each start with a line break.
inline std::atomic<const char *> lastWords = nullptr;

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_SESSION_LASTWORDS_H
