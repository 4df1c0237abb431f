/// \file
/// Reads measured times of calls: what nccl-tests prints, or a table.

#ifndef SHOAL_TOOLS_TARGET_TIMINGFILES_H
#define SHOAL_TOOLS_TARGET_TIMINGFILES_H

#include "shoal/Runtime/Machine/Timings.h"

#include <optional>

namespace shoal::runtime {

/// Reads either kind of file. Errors start with `origin` and the line.
std::vector<Timing> parseTimings(std::string_view text,
                                 const std::string &origin);

/// Returns nothing if no row names the columns `op`, `gpus`, `bytes` and
/// `microseconds`. Errors start with the line.
std::vector<Timing> readTable(std::string_view text);

/// Returns the letters of `text`, in lower case.
std::string lettersOf(std::string_view text);

/// Finds a call's name in a text such as "alltoall_perf_mpi" or "AllReduce".
std::optional<CallKind> findKind(std::string_view text);

/// Each fails if `value`, which was written as `text`, is missing or out of its
/// range.
int64_t expectGroupSize(std::optional<double> value, std::string_view text);
int64_t expectBytes(std::optional<double> value, std::string_view text);
double expectUs(std::optional<double> value, std::string_view text);

} // namespace shoal::runtime

#endif // SHOAL_TOOLS_TARGET_TIMINGFILES_H
