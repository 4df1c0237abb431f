/// \file
/// What processes tell each other when a job fails.

#ifndef SHOAL_RUNTIME_PROCESSES_NOTICE_H
#define SHOAL_RUNTIME_PROCESSES_NOTICE_H

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace shoal::runtime {

/// Text that can be sent as it lies in memory. What does not fit is cut off.
template <size_t Capacity>
class FixedText {
public:
  FixedText(std::string_view text = {}) { text.copy(letters.data(), Capacity); }

  std::string_view view() const {
    std::string_view all(letters.data(), Capacity);
    return all.substr(0, all.find('\0'));
  }

private:
  std::array<char, Capacity> letters{};
};

struct Notice {
  /// The first three are causes, the most telling one first.
  enum class Kind : int32_t {
    Ended, ///< Nobody sends this: the process's socket has closed.
    Failed,
    TimedOut,
    Answer,   ///< The process stops only because another has.
    RollCall, ///< Process 0 asks each of the others for a notice.
    Verdict,  ///< Process 0 sums them up.
  };

  Kind kind = Kind::Answer;
  int32_t from = 0;
  FixedText<3000> cause = {};
  /// Where the process was waiting, if it was, as `describeStall` says it.
  FixedText<500> stall = {};
};

/// Returns one line that says why the notice's process has stopped.
std::string describeCause(const Notice &notice);

/// Returns the message for a failed job. The notices are in the order in which
/// they came, and the processes of `silent` have sent none.
std::string sumUp(std::span<const Notice> notices,
                  std::span<const int32_t> silent);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_PROCESSES_NOTICE_H
