/// \file
/// Matrix products on one CPU core.

#ifndef SHOAL_RUNTIME_CPU_MATMUL_H
#define SHOAL_RUNTIME_CPU_MATMUL_H

#include "shoal/Runtime/Abi.h"

namespace shoal::runtime {

/// Multiplies matrices on the calling thread.
class Matmul {
public:
  Matmul();

  void operator()(const ShoalMatmul &product, const void *a, const void *b,
                  void *c);
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_CPU_MATMUL_H
