/// \file
/// How a tool ends when a run cannot return.

#ifndef SHOAL_SUPPORT_FATALERROR_H
#define SHOAL_SUPPORT_FATALERROR_H

#include <atomic>
#include <string>

namespace shoal::runtime {

/// What to add to the message if a signal ends the tool: null, or lines that
/// each start with a line break. A launcher answers one process's death by
/// sending SIGTERM to the rest, and only this then tells which one it was.
inline std::atomic<const char *> signalDetails = nullptr;

/// Ends the process with a message. It is for a failed run in which a replica
/// does not come back from its code. Only tools set it, as a library may not
/// end its host.
inline void (*fatalErrorHandler)(const std::string &message) = nullptr;

} // namespace shoal::runtime

#endif // SHOAL_SUPPORT_FATALERROR_H
