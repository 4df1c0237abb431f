// The environment variables that shape the simulated machine.

#ifndef SHOAL_TOOLS_SIM_DRIVER_SETTINGS_H
#define SHOAL_TOOLS_SIM_DRIVER_SETTINGS_H

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace shoal::sim {

/// Prints the message and ends the process with status 70.
[[noreturn]] void violation(const std::string &message);

/// A variable's text; empty if it is not set.
std::string environmentText(const char *name);
uint64_t environmentNumber(const char *name, uint64_t fallback);

using Time = std::chrono::steady_clock::time_point;
inline Time now() { return std::chrono::steady_clock::now(); }

/// The fault that SHOAL_SIM_INJECT asks for.
struct Injection {
  enum Action { None, Error, AsyncError, Stall, Kill } action = None;
  std::string call;
  int gpu = -1, code = 0;
  uint64_t nth = 1, milliseconds = 0, seen = 0;

  /// Counts a call, and says whether it is the one that `action` strikes.
  bool strikes(Action action, std::string_view call, int gpu);
  Time endOfStall() const;
};

struct Settings {
  Settings();

  /// The machine's number for each GPU that this process sees.
  std::vector<int> gpus;
  uint64_t memoryBytes, seed;
  int capability, driverVersion;
  Injection injection;
};

} // namespace shoal::sim

#endif
