/// \file
/// Keeps a tool from ending by a signal.

#ifndef SHOAL_SUPPORT_SIGNALS_H
#define SHOAL_SUPPORT_SIGNALS_H

#include <atomic>
#include <string>

namespace shoal::runtime {

/// From now on, a closed pipe or a file size limit makes a write fail. Another
/// signal that would end the process removes unfinished outputs, prints an
/// error in the name of `tool`, and exits with status 1. So does a failed run
/// that cannot return.
void exitOnSignals(const std::string &tool);

/// While one of these lives, the first SIGINT or SIGTERM only asks the tool to
/// stop. A second ends it as before.
class HeldSignals {
public:
  explicit HeldSignals(bool isLaunched);
  HeldSignals(const HeldSignals &) = delete;
  HeldSignals &operator=(const HeldSignals &) = delete;
  ~HeldSignals();

  const std::atomic<bool> &haveCome() const;
};

/// Says whether standard error ends in the middle of a line.
void noteOpenLine(bool isOpen);

/// What to add to the message if a signal ends the tool: null, or lines that
/// each start with a line break. A launcher answers one process's death by
/// sending SIGTERM to the rest, and only this then tells which one it was.
inline std::atomic<const char *> signalDetails = nullptr;

/// Ends the process with a message. It is for a failed run in which a replica
/// does not come back from its code. Only tools set it, as a library may not
/// end its host.
inline void (*fatalErrorHandler)(const std::string &message) = nullptr;

} // namespace shoal::runtime

#endif // SHOAL_SUPPORT_SIGNALS_H
