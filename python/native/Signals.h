/// \file
/// Keeps SIGINT and SIGTERM from Python's handlers while a step runs, so that
/// they neither stop it nor find its state half updated.

#ifndef SHOAL_PYTHON_SIGNALS_H
#define SHOAL_PYTHON_SIGNALS_H

#include <cstdint>
#include <functional>

namespace shoal::python {

/// Holds the first signal for as long as it lives, and lets a second through.
/// It does nothing off the main thread, or for a signal that Python does not
/// handle. It needs no interpreter's lock.
class SignalHold {
public:
  SignalHold();
  SignalHold(const SignalHold &) = delete;
  SignalHold &operator=(const SignalHold &) = delete;
  ~SignalHold();

  /// Makes it last until the next one begins, or for half a second.
  void linger() const;

  /// Gives Python the signal that is held, if any.
  void release() const;

private:
  bool isActive;
};

/// Makes the processes get a signal at the same call. `agree` replaces this
/// process's signal, or 0, with that of any. Python is then given it, and this
/// returns whether there was none. A later signal is held for the next call.
bool poolSignals(const std::function<void(int &signal)> &agree);

/// Runs Python's signal handlers, and throws what one raises. Call it with the
/// lock.
void runHandlers();

/// The same for the middle of a step: returns whether one has raised, and
/// leaves its exception set. It takes the lock itself.
bool signalRaises();

/// Counts the signals that Python has been given, and the handlers that have
/// raised.
uint64_t interruptions();

/// Call it once, with the lock.
void findMainThread();

} // namespace shoal::python

#endif // SHOAL_PYTHON_SIGNALS_H
