/// \file
/// Fast reductions to the largest or smallest float.

#ifndef SHOAL_TARGET_CPU_EXTREMA_H
#define SHOAL_TARGET_CPU_EXTREMA_H

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::shoal {

/// Makes `loop` carry each running maximum or minimum as an integer that sorts
/// as the float does. x86 needs five dependent instructions to respect NaN and
/// signed zeros in a float maximum, and one for an integer's.
void carryExtremaAsIntegers(scf::ForOp loop);

} // namespace mlir::shoal

#endif // SHOAL_TARGET_CPU_EXTREMA_H
