/// \file
/// Where an argument's values come from.

#ifndef SHOAL_RUNTIME_ARRAY_SOURCE_H
#define SHOAL_RUNTIME_ARRAY_SOURCE_H

#include "Runtime/Array/HostArray.h"
#include "Runtime/Array/HostLayout.h"

namespace shoal::runtime {

class Source {
public:
  virtual ~Source() = default;

  /// Writes the piece that `replica` holds in `step` into the part that it
  /// stores, at `local`, but not the padding. Replicas may call this at the
  /// same time.
  virtual void load(int64_t replica, int64_t step, std::byte *local) = 0;
};

/// Reads `array`, which must have the shape of `layout`, after an axis of steps
/// if it is a stream. It must have the type of `tensor`, or have passed the
/// check of a `Conversion` to that. `layout` must outlive the source.
std::unique_ptr<Source> makeArraySource(HostArray array, const Tensor &tensor,
                                        const HostLayout &layout,
                                        int64_t replicas);

/// Makes each value from nothing but `seed`, the step and its place in the host
/// array. Floats lie in [-1, 1], and integers in [0, 9]. `layout` must outlive
/// the source.
std::unique_ptr<Source> makeRandomSource(uint64_t seed, const ElementType &type,
                                         const HostLayout &layout);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_ARRAY_SOURCE_H
