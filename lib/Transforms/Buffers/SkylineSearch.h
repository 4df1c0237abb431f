/// \file
/// A search for a better packing than greedy placement finds.

#ifndef SHOAL_TRANSFORMS_BUFFERS_SKYLINESEARCH_H
#define SHOAL_TRANSFORMS_BUFFERS_SKYLINESEARCH_H

#include "Packing.h"

namespace mlir::shoal {

/// Replaces `packing` by the smallest that it finds. Its work is bounded by a
/// count and not by a clock, so the result is the same on every machine.
void searchForSmaller(std::span<const Lifetime> buffers, Packing &packing);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_BUFFERS_SKYLINESEARCH_H
