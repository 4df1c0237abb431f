/// \file
/// Stands in for compiled code: it names no library, yet calls libm.

#include <cstdint>

extern "C" double logb(double);

/// Returns how often this copy has been called, plus the binary exponent of
/// `id`.
// NOLINTNEXTLINE(readability-identifier-naming): the ABI fixes the name.
extern "C" int64_t shoal_step(const void *, void *, int64_t id, void *const *,
                              void *) {
  static int64_t calls = 0;
  return ++calls + static_cast<int64_t>(logb(static_cast<double>(id)));
}
