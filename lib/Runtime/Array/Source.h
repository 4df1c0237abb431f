/// \file
/// Where an argument's values come from.

#ifndef SHOAL_RUNTIME_ARRAY_SOURCE_H
#define SHOAL_RUNTIME_ARRAY_SOURCE_H

#include "Runtime/Array/HostArray.h"
#include "Runtime/Array/PieceMap.h"

#include <functional>

namespace shoal::runtime {

/// Writes the piece that `replica` holds in `step` into the part that it
/// stores, but not the padding. Replicas may call it at the same time.
using Source =
    std::function<void(int64_t replica, int64_t step, std::byte *part)>;

/// Reads `array`, which must have the shape of `map`, after an axis of steps if
/// it is a stream. It must have the layout's type, or have passed the check of
/// a `Conversion` to that. `map` must outlive the source.
Source makeArraySource(HostArray array, const PieceMap &map, bool isStream);

/// Makes each value from nothing but `seed`, the step and its place in the
/// whole array. Floats lie in [-1, 1], and integers in [0, 9]. `map` must
/// outlive the source.
Source makeRandomSource(uint64_t seed, const PieceMap &map);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_ARRAY_SOURCE_H
