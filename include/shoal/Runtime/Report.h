/// \file
/// What one step costs one replica.

#ifndef SHOAL_RUNTIME_REPORT_H
#define SHOAL_RUNTIME_REPORT_H

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace shoal::runtime {

/// `docs/tools.md` defines each figure, under its name in snake case.
struct Report {
  struct Call {
    /// The `nccl` op's name without the dialect: "all_reduce".
    std::string op;
    std::string location;
    int64_t bytes = 0;
    int64_t groupSize = 0;
    std::optional<int64_t> times;
  };

  int64_t poolBytes = 0;
  int64_t poolLowerBoundBytes = 0;
  int64_t stateBytes = 0;
  int64_t peakBytes = 0;
  std::optional<int64_t> launches;
  std::vector<Call> calls;
  std::optional<double> measuredStepUs;
};

/// Returns the text that `--report` writes.
std::string toJson(const Report &report);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_REPORT_H
