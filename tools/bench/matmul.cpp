/// \file
/// Shoal's matmul and its peers behind one signature, for matmul.py to call.
/// The operands are f32, A and B are row- or column-major, and C is row-major.

#include "Runtime/Cpu/Matmul.h"

#include <libxsmm.h>

#include <algorithm>
#include <vector>

namespace {

bool isTransposed(const ShoalStrides &strides) { return strides.column != 1; }

int leadingDimension(const ShoalStrides &strides) {
  return isTransposed(strides) ? strides.column : strides.row;
}

/// `cblas_sgemm`, with the values of its enumerations.
using Sgemm = void (*)(int order, int transposeA, int transposeB, int m, int n,
                       int k, float alpha, const float *a, int lda,
                       const float *b, int ldb, float beta, float *c, int ldc);
enum { RowMajor = 101, NoTranspose = 111, Transpose = 112 };

} // namespace

extern "C" {

void runShoal(const ShoalMatmul *p, const float *a, const float *b, float *c) {
  static shoal::runtime::Matmul matmul;
  ShoalMatmul one = *p; // A call for each matrix, like the peers.
  one.batch = 1;
  for (int64_t i = 0; i < p->batch; ++i)
    matmul(one, a + i * p->a.batch, b + i * p->b.batch, c + i * p->c.batch);
}

void runBlas(Sgemm sgemm, const ShoalMatmul *p, const float *a, const float *b,
             float *c) {
  for (int64_t i = 0; i < p->batch; ++i)
    sgemm(RowMajor, isTransposed(p->a) ? Transpose : NoTranspose,
          isTransposed(p->b) ? Transpose : NoTranspose, p->m, p->n, p->k, 1,
          a + i * p->a.batch, leadingDimension(p->a), b + i * p->b.batch,
          leadingDimension(p->b), 0, c + i * p->c.batch, p->c.row);
}

/// libxsmm generates kernels for small column-major products, and leaves the
/// blocking to its caller. So this computes C transposed, by panels of B, which
/// are first copied if B is transposed or its rows are far apart.
void runXsmm(const ShoalMatmul *p, const float *a, const float *b, float *c) {
  constexpr int64_t width = 64; // Divides every n in the benchmark.
  static std::vector<float> storage;
  storage.resize(std::max<size_t>(storage.size(), (p->k + 1) * width));
  auto *panel = LIBXSMM_ALIGN(storage.data(), 64);

  bool packs = isTransposed(p->b) || p->b.row > 2 * width;
  int lda = leadingDimension(p->a);
  int ldb = packs ? width : p->b.row;
  int ldc = p->c.row;
  float alpha = 1;
  float beta = 0;
  int flags = isTransposed(p->a) ? LIBXSMM_GEMM_FLAG_TRANS_B : 0;
  int prefetch = LIBXSMM_GEMM_PREFETCH_NONE;
  libxsmm_smmfunction kernel = libxsmm_smmdispatch(
      width, p->m, p->k, &ldb, &lda, &ldc, &alpha, &beta, &flags, &prefetch);
  if (!kernel)
    return; // The script finds that C is wrong.

  for (int64_t i = 0; i < p->batch; ++i) {
    for (int64_t j = 0; j < p->n; j += width) {
      const float *columns = b + i * p->b.batch + j * p->b.column;
      if (isTransposed(p->b))
        libxsmm_otrans(panel, columns, sizeof(float), p->k, width, p->b.column,
                       width);
      else if (packs)
        libxsmm_matcopy(panel, columns, sizeof(float), width, p->k, p->b.row,
                        width);
      kernel(packs ? panel : columns, a + i * p->a.batch,
             c + i * p->c.batch + j);
    }
  }
}

} // extern "C"
