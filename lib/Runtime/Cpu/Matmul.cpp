#include "Cpu/Matmul.h"

#include <bit>

namespace shoal::runtime {
namespace {

struct BFloat16 {
  uint16_t bits;
  explicit operator float() const {
    return std::bit_cast<float>(uint32_t{bits} << 16);
  }
};

template <typename In, typename T>
void multiply(const ShoalMatmul &p, const void *a, const void *b, void *c) {
  for (int64_t batch = 0; batch < p.batch; ++batch) {
    const In *x = static_cast<const In *>(a) + batch * p.a.batch;
    const In *y = static_cast<const In *>(b) + batch * p.b.batch;
    T *z = static_cast<T *>(c) + batch * p.c.batch;
    for (int64_t i = 0; i < p.m; ++i)
      for (int64_t j = 0; j < p.n; ++j) {
        T &out = z[i * p.c.row + j * p.c.column];
        T sum = p.accumulate ? out : 0;
        for (int64_t l = 0; l < p.k; ++l)
          sum += T(x[i * p.a.row + l * p.a.column]) *
                 T(y[l * p.b.row + j * p.b.column]);
        out = sum;
      }
  }
}

} // namespace

Matmul::Matmul() = default;

void Matmul::operator()(const ShoalMatmul &product, const void *a,
                        const void *b, void *c) {
  if (product.scalar == ShoalF64)
    multiply<double, double>(product, a, b, c);
  else if (product.scalar == ShoalF32)
    multiply<float, float>(product, a, b, c);
  else if (product.scalar == ShoalF16)
    multiply<_Float16, float>(product, a, b, c);
  else
    multiply<BFloat16, float>(product, a, b, c);
}

} // namespace shoal::runtime
