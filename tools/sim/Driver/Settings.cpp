#include "Driver/Settings.h"

#include "Support/Text.h"

#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <cuda.h>

namespace shoal::sim {

void violation(const std::string &message) {
  std::fprintf(stderr, "shoal-sim: %s\n", message.c_str());
  std::_Exit(70);
}

static const char *lookUp(const char *name) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the real libraries do the same.
  return std::getenv(name);
}

std::string environmentText(const char *name) {
  const char *text = lookUp(name);
  return text ? text : "";
}

static uint64_t parseNumber(std::string_view text, const char *variable) {
  uint64_t value = 0;
  auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end())
    violation(concat(variable, ": expected a number, but got '", text, "'"));
  return value;
}

uint64_t environmentNumber(const char *name, uint64_t fallback) {
  std::string text = environmentText(name);
  return text.empty() ? fallback : parseNumber(text, name);
}

bool Injection::strikes(Action kind, std::string_view name, int device) {
  if (name.ends_with("_v2") || name.ends_with("_64"))
    name.remove_suffix(3);
  return kind == action && name == call && (gpu < 0 || gpu == device) &&
         ++seen == nth;
}

Time Injection::endOfStall() const {
  return milliseconds ? now() + std::chrono::milliseconds(milliseconds)
                      : Time::max();
}

static Injection parseInjection() {
  constexpr const char *variable = "SHOAL_SIM_INJECT";
  constexpr std::string_view actions[] = {"error", "async", "stall", "kill"};
  Injection injection;
  std::string text = environmentText(variable);
  for (std::string_view field : split(text, ',')) {
    std::string_view key = field.substr(0, field.find('='));
    std::string_view value =
        field.substr(std::min(key.size() + 1, field.size()));
    if (auto *action = std::ranges::find(actions, key);
        action != std::end(actions)) {
      injection.action = static_cast<Injection::Action>(action - actions + 1);
      injection.call = value;
    } else if (key == "gpu") {
      injection.gpu = parseNumber(value, variable);
    } else if (key == "nth") {
      injection.nth = parseNumber(value, variable);
    } else if (key == "code") {
      injection.code = parseNumber(value, variable);
    } else if (key == "ms") {
      injection.milliseconds = parseNumber(value, variable);
    } else {
      violation(concat(variable, ": unknown field '", key, "'"));
    }
  }
  if (!text.empty() && injection.call.empty())
    violation(concat(variable, ": expected error=, async=, stall= or kill= "
                               "with the name of a call"));
  return injection;
}

static std::vector<int> visibleGpus() {
  constexpr const char *variable = "CUDA_VISIBLE_DEVICES";
  uint64_t count = environmentNumber("SHOAL_SIM_GPUS", 8);
  if (count > 64)
    violation(concat("SHOAL_SIM_GPUS: expected at most 64, but got ", count));
  std::vector<int> gpus;
  const char *visible = lookUp(variable);
  while (!visible && gpus.size() < count)
    gpus.push_back(gpus.size());
  // The list ends at the first entry that names no GPU.
  for (std::string_view entry : split(visible ? visible : "", ',')) {
    if (entry.starts_with('-') || parseNumber(entry, variable) >= count)
      break;
    gpus.push_back(parseNumber(entry, variable));
  }
  return gpus;
}

Settings::Settings()
    : gpus(visibleGpus()),
      memoryBytes(environmentNumber("SHOAL_SIM_MEMORY_MIB", 8192) << 20),
      seed(environmentNumber("SHOAL_SIM_SEED", 0)),
      capability(environmentNumber("SHOAL_SIM_CAPABILITY", 90)),
      driverVersion(
          environmentNumber("SHOAL_SIM_DRIVER_VERSION", CUDA_VERSION)),
      injection(parseInjection()) {}

} // namespace shoal::sim
