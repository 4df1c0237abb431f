/// \file
/// The axes of a `shard.grid`, as groups of replicas.

#ifndef SHOAL_CONVERSION_SHARDTOSHOAL_GRID_H
#define SHOAL_CONVERSION_SHARDTOSHOAL_GRID_H

#include "shoal/Dialect/Shoal/Shoal.h"

#include "mlir/Dialect/Shard/IR/ShardOps.h"

namespace mlir::shoal {

/// Its shape must be static. Replicas are numbered in row-major order.
class Grid {
public:
  using Axes = ArrayRef<shard::GridAxis>;

  explicit Grid(shard::GridOp op) : op(op) {}

  int64_t getRank() { return op.getRank(); }
  int64_t getSize(Axes axes) {
    return shard::collectiveProcessGroupSize(axes, op);
  }

  /// The replicas that differ only along `axes`, of which the last one changes
  /// fastest with the rank.
  GroupAttr getGroup(Axes axes) {
    ArrayRef<int64_t> shape = op.getShape();
    auto getStride = [&](int64_t axis) {
      return ShapedType::getNumElements(shape.drop_front(axis + 1));
    };
    SmallVector<int64_t> steps{0};
    for (int64_t axis : llvm::reverse(axes))
      for (int64_t index = 0, count = std::ssize(steps);
           index < count * (shape[axis] - 1); ++index)
        steps.push_back(steps[index] + getStride(axis));

    int64_t replicas = ShapedType::getNumElements(shape);
    SmallVector<DenseI64ArrayAttr> groups;
    for (int64_t first = 0; first < replicas; ++first)
      if (llvm::all_of(axes, [&](int64_t axis) {
            return first / getStride(axis) % shape[axis] == 0;
          }))
        groups.push_back(DenseI64ArrayAttr::get(
            op.getContext(), llvm::map_to_vector(steps, [&](int64_t step) {
              return first + step;
            })));
    return GroupAttr::get(op.getContext(), GroupForm::Listed, 1, 1, groups)
        .getCanonical(replicas);
  }

private:
  shard::GridOp op;
};

} // namespace mlir::shoal

#endif // SHOAL_CONVERSION_SHARDTOSHOAL_GRID_H
