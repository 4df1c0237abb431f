/// \file
/// Giving a backward block the values that it uses from a forward one.

#ifndef SHOAL_TRANSFORMS_GRAD_RESIDUALS_H
#define SHOAL_TRANSFORMS_GRAD_RESIDUALS_H

#include "Backward.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::shoal {

/// Makes the trip count of `loop`, as an index. It may be a constant.
Value computeTripCount(TensorBuilder &builder, scf::ForOp loop);

/// `body` undoes one iteration of `loop`, counting from the last by its first
/// argument. If the trip count is known, the values that it needs are kept from
/// each, by a loop that replaces `loop`. Else they are computed again.
LogicalResult provideResiduals(Backward &backward, scf::ForOp loop,
                               Value tripCount, Block &body);

/// Each of `arms` undoes that region of `branch`, which is replaced by one that
/// also yields the values that they need.
void provideResiduals(Backward &backward, Operation *branch,
                      ArrayRef<Block *> arms);

/// Makes an op like `model`, with these operands and results and empty regions.
Operation *createLike(OpBuilder &builder, Operation *model, ValueRange operands,
                      TypeRange results);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_GRAD_RESIDUALS_H
