/// \file
/// Counts, sizes and times, as users write and read them.

#ifndef SHOAL_SUPPORT_SIZES_H
#define SHOAL_SUPPORT_SIZES_H

#include <cstdint>
#include <string>

namespace shoal::runtime {

/// Parses a whole number in [low, high].
int64_t parseInteger(const std::string &text, int64_t low, int64_t high);
/// Parses a positive size, which may end in KiB, MiB or GiB.
int64_t parseBytes(const std::string &text);

/// Return "1.50 MiB" and "12.3 ms".
std::string describeBytes(int64_t bytes);
std::string describeUs(double us);

} // namespace shoal::runtime

#endif // SHOAL_SUPPORT_SIZES_H
