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

} // namespace shoal::runtime

#endif // SHOAL_SUPPORT_SIGNALS_H
