/// \file
/// Runs calls and the elementwise kernel that reads their results in one loop.

#ifndef SHOAL_TRANSFORMS_BUFFERS_FEED_H
#define SHOAL_TRANSFORMS_BUFFERS_FEED_H

#include "shoal/Dialect/Nccl/Nccl.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::shoal {

/// If the calls right before `kernel` fill temporaries that only it reads, and
/// are larger than `limit` bytes, replaces them and the kernel with a loop that
/// needs one chunk of each temporary. Otherwise changes nothing.
void feedByChunks(linalg::GenericOp kernel, int64_t limit,
                  function_ref<int64_t(nccl::Call)> getRanks);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_BUFFERS_FEED_H
