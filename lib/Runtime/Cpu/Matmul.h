/// \file
/// Matrix products on one CPU core.

#ifndef SHOAL_RUNTIME_CPU_MATMUL_H
#define SHOAL_RUNTIME_CPU_MATMUL_H

#include "Runtime/Cpu/InstructionSet.h"
#include "shoal/Runtime/Abi.h"

#include <memory>

namespace shoal::runtime {

namespace matmul {
struct Scratch;
} // namespace matmul

/// Multiplies matrices on the calling thread, without allocating. Objects share
/// nothing, so each thread needs its own.
///
/// The order in which an element of C is summed depends on k alone. Its bits
/// therefore stay the same whatever the operands' layout, and however a product
/// is split by rows, columns or batches. They are also the same with AVX2 and
/// AVX-512, but not with the baseline, which has no fused multiply-add.
class Matmul {
public:
  explicit Matmul(InstructionSet set = hostInstructionSet());
  ~Matmul();

  /// C overlaps neither A, B nor itself. It is only read to `accumulate`.
  void operator()(const ShoalMatmul &product, const void *a, const void *b,
                  void *c);

private:
  InstructionSet set;
  std::unique_ptr<matmul::Scratch> scratch;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_CPU_MATMUL_H
