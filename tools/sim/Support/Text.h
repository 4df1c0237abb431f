#ifndef SHOAL_TOOLS_SIM_SUPPORT_TEXT_H
#define SHOAL_TOOLS_SIM_SUPPORT_TEXT_H

#include <algorithm>
#include <cstdint>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

namespace shoal::sim {

/// The parts as a stream prints them, one after another.
template <typename... Parts>
[[gnu::cold, gnu::noinline]] std::string concat(const Parts &...parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

inline std::string hex(uint64_t value) { return concat("0x", std::hex, value); }

/// The pieces between separators; none for an empty text.
inline std::vector<std::string_view> split(std::string_view text, char at) {
  std::vector<std::string_view> pieces;
  for (size_t begin = 0, end; begin < text.size(); begin = end + 1) {
    end = std::min(text.find(at, begin), text.size());
    pieces.push_back(text.substr(begin, end - begin));
  }
  return pieces;
}

} // namespace shoal::sim

#endif
