/// \file
/// What processes tell each other when a job fails.

#ifndef SHOAL_RUNTIME_PROCESSES_FAILUREREPORT_H
#define SHOAL_RUNTIME_PROCESSES_FAILUREREPORT_H

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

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

struct FailureReport {
  /// The first three are causes, the most telling one first.
  enum class Kind : int32_t {
    Ended, ///< Nobody sends this: the process's socket has closed.
    Failed,
    TimedOut,
    Aborted, ///< The process stops only because another has.
    Query,   ///< Process 0 asks each of the others for a report.
    Summary, ///< Process 0 sums them up.
  };

  Kind kind = Kind::Aborted;
  int32_t from = 0;
  FixedText<3000> cause = {};
  /// Where the process was waiting, if it was, as `describeStall` says it.
  FixedText<500> stall = {};
};

/// Returns "replica 3", or "replicas 0, 1, 2".
std::string nameReplicas(std::span<const int32_t> replicas);

/// Returns "all_reduce at step.mlir:4:8 for replica 3, which did not arrive".
std::string describeStall(std::string_view place,
                          const std::vector<int32_t> &absent);

/// Takes each waiting replica's stall, and returns a line for each that
/// differs. Every line starts with a line break.
std::string describeStalls(const std::map<int32_t, std::string> &stalls);

/// Returns one line that says why the report's process has stopped.
std::string describeCause(const FailureReport &report);

/// Returns the message for a failed job. The reports are in the order in which
/// they came, and the processes of `silent` have sent none.
std::string summarize(std::span<const FailureReport> reports,
                      std::span<const int32_t> silent);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_PROCESSES_FAILUREREPORT_H
