/// \file
/// The function that scale.mlir declares, for the CPU.

#include "shoal/Runtime/External.h"

extern "C" int scale(const ShoalInvocation *call) {
  if (call->stream)
    return 1; // These would be a GPU's addresses.
  const auto *x = static_cast<const float *>(call->buffers[0]);
  auto *y = static_cast<float *>(call->buffers[1]);
  for (int64_t i = 0; i < call->types[0].shape[0]; ++i)
    y[i] = 10 * x[i];
  return 0;
}
