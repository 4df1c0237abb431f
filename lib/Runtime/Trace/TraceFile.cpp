#include "shoal/Runtime/Trace/TraceFile.h"

#include <nlohmann/json.hpp>

#include <cmath>

namespace shoal::runtime {

using Json = nlohmann::ordered_json;

static constexpr const char *laneNames[] = {"steps", "compute",
                                            "communication"};

std::string printTracePart(int64_t replica, const std::string &title,
                           std::span<const TraceEvent> events) {
  std::string text;
  auto add = [&](Json json, int lane) {
    json["pid"] = replica;
    // Perfetto wants threads to have numbers of their own, and none to be 0.
    json["tid"] = replica * std::ssize(laneNames) + lane + 1;
    text += text.empty() ? "" : ",\n";
    text += json.dump(-1, ' ', false, Json::error_handler_t::replace);
  };
  add({{"name", "process_name"}, {"ph", "M"}, {"args", {{"name", title}}}}, 0);
  for (int lane = 0; lane < std::ssize(laneNames); ++lane)
    add({{"name", "thread_name"},
         {"ph", "M"},
         {"args", {{"name", laneNames[lane]}}}},
        lane);
  for (const TraceEvent &event : events) {
    Json details = Json::object();
    if (!event.location.empty())
      details["location"] = event.location;
    if (event.bytes)
      details["bytes"] = event.bytes;
    if (event.groupSize)
      details["group_size"] = event.groupSize;
    // Both ends go to whole nanoseconds, so that neighbours never overlap.
    double start = std::round(event.startUs * 1e3);
    double end = std::round((event.startUs + event.us) * 1e3);
    int lane = static_cast<int>(event.lane);
    add({{"name", event.name},
         {"cat", laneNames[lane]},
         {"ph", "X"},
         {"ts", start / 1e3},
         {"dur", (end - start) / 1e3},
         {"args", std::move(details)}},
        lane);
  }
  return text;
}

std::string printTrace(std::span<const std::string> parts) {
  std::string text = "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n";
  for (const std::string &part : parts) {
    text += part;
    text += &part == &parts.back() ? "\n" : ",\n";
  }
  return text + "]}\n";
}

} // namespace shoal::runtime
