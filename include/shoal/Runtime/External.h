/// \file
/// How Shoal calls a C function that a program declares without a body. See
/// `docs/guide/deployment.md`. This header is C, and its structures only grow.

#ifndef SHOAL_RUNTIME_EXTERNAL_H
#define SHOAL_RUNTIME_EXTERNAL_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct ShoalTensorType {
  /// As MLIR spells it: "f32", "complex<f64>".
  const char *element;
  int64_t rank;
  const int64_t *shape;
};

struct ShoalInvocation {
  int64_t inputCount;
  int64_t outputCount;
  /// The inputs, which must not be written, and then the outputs, which must be
  /// written whole. Each is in row-major order with no gaps, and no output
  /// overlaps another buffer. It is aligned only to its element, since it may
  /// be a slice. On a GPU these are device addresses.
  void *const *buffers;
  const struct ShoalTensorType *types;
  int64_t replica;
  /// On a GPU, the `CUstream` on which to queue the work. Null on a CPU.
  void *stream;
};

/// Returns 0, or else the run fails. Replicas call it at the same time.
typedef int (*ShoalExternal)(const struct ShoalInvocation *invocation);

#ifdef __cplusplus
}
#endif

#endif // SHOAL_RUNTIME_EXTERNAL_H
