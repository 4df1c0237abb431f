/// \file
/// Matmuls on a GPU, by cuBLAS.

#ifndef SHOAL_RUNTIME_BACKENDS_CUDA_BLAS_H
#define SHOAL_RUNTIME_BACKENDS_CUDA_BLAS_H

#include "Runtime/Backends/Cuda/Context.h"

#include "shoal/Runtime/Abi.h"

struct cublasContext;

namespace shoal::runtime {

/// Opens cuBLAS. Fails if it is missing or of the wrong version.
void openBlas();

class Blas {
public:
  /// The context must be current, and comes to own all that this allocates.
  Blas(Context &context, CUstream stream, bool allowsTf32);

  /// Queues the product, and allocates nothing.
  void multiply(const ShoalMatmul &matmul, const void *a, const void *b,
                void *c) const;

private:
  cublasContext *handle = nullptr;
  bool allowsTf32;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_BACKENDS_CUDA_BLAS_H
