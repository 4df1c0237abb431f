#ifndef SHOAL_TOOLS_SIM_BLAS_GEMM_H
#define SHOAL_TOOLS_SIM_BLAS_GEMM_H

#include "Driver/Memory.h"

#include <complex>
#include <cublas_v2.h>

namespace shoal::sim {

/// A batch of matrices, stored column by column.
struct Matrices {
  uint64_t address;
  cudaDataType type;
  cublasOperation_t operation;
  /// As stored, before the operation.
  int64_t rows, columns;
  int64_t leading, stride;
};

/// Zero for a type that no product takes.
size_t sizeOf(cudaDataType type);
std::complex<double> loadElement(const void *data, cudaDataType type);

/// c = alpha * a * b + beta * c, for each of `batches`.
struct Gemm {
  Matrices a, b, c;
  int64_t depth, batches;
  std::complex<double> alpha, beta;
  /// The type of the sums.
  cudaDataType accumulator;
  /// If not zero, f32 inputs keep only this many bits of their fraction.
  int fractionBits;

  void run(Access &access) const;
};

} // namespace shoal::sim

#endif
