/// \file
/// Which reductions of f16 and bf16 may be regrouped. A partial result that is
/// rounded to 16 bits can overflow or lose every digit where the whole does
/// not: in f16, 40000 + 40000 - 40000 is infinite, and 2048 + 1 - 2048 is 0.

#ifndef SHOAL_TRANSFORMS_UTILS_HALFFLOATS_H
#define SHOAL_TRANSFORMS_UTILS_HALFFLOATS_H

#include "shoal/Analysis/Equality.h"
#include "shoal/Dialect/Nccl/Nccl.h"

namespace mlir::shoal {

constexpr StringLiteral roundsPartialResults =
    "partial results would be rounded to 16 bits";

/// Whether `op` sends elements of `type` to be summed.
inline bool sendsSum(Reduction op, Type type) {
  RankedTensorType sent = op.getInput().getType();
  return sent.getElementType() == type && sent.getNumElements() > 0 &&
         op.getGroupSize() > 1 &&
         (op.getKind() == Kind::Add || op.getKind() == Kind::Mean);
}

inline bool roundsTo16Bits(Reduction op) {
  return isa<Float16Type, BFloat16Type>(
             op.getInput().getType().getElementType()) &&
         dependsOnOrder(op);
}

/// Whether `op` rounds its running total to 16 bits as it goes from member to
/// member, in an order that the transport picks.
inline bool roundsAtEachHop(Reduction op) {
  // `shoal-legalize-kinds` takes that one in f32.
  bool isF16Mean = op.getKind() == Kind::Mean &&
                   op.getInput().getType().getElementType().isF16();
  return roundsTo16Bits(op) && !isF16Mean &&
         !nccl::hasExtensions(op, nccl::Extensions::RankOrder);
}

/// Whether parts of the group may reduce first, and their results after that.
/// Where bf16 is rounded at each hop anyway, that only saves hops.
inline bool mayReduceInTwoLevels(Reduction op) {
  return !roundsTo16Bits(op) ||
         (roundsAtEachHop(op) &&
          op.getInput().getType().getElementType().isBF16());
}

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_UTILS_HALFFLOATS_H
