/// \file
/// What is known about the low bits of a buffer's address.

#ifndef SHOAL_TARGET_GPU_ALIGNMENT_H
#define SHOAL_TARGET_GPU_ALIGNMENT_H

#include "mlir/IR/Value.h"

namespace mlir::shoal {

/// The most that one thread loads or stores at once.
constexpr int64_t maxAccessBytes = 16;

/// The largest power of two, up to `maxAccessBytes`, that surely divides the
/// address of the first element of `buffer`.
int64_t getAlignment(Value buffer);

} // namespace mlir::shoal

#endif // SHOAL_TARGET_GPU_ALIGNMENT_H
