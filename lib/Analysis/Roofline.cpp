/// \file
/// The cost model's times for kernels: the longer of moving the operands and
/// doing the arithmetic.

#include "shoal/Analysis/Contraction.h"
#include "shoal/Analysis/CostModel.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::shoal {

static double countBytes(Type type) {
  auto shaped = dyn_cast<ShapedType>(type);
  return shaped && shaped.hasStaticShape() &&
                 getRuntimeType(shaped.getElementType())
             ? static_cast<double>(getBytes(shaped))
             : 0;
}

/// What `op` costs on one element, in additions.
static double weigh(Operation *op) {
  if (op->hasTrait<OpTrait::IsTerminator>() ||
      op->hasTrait<OpTrait::ConstantLike>())
    return 0;
  if (isa<arith::DivFOp, math::SqrtOp, math::RsqrtOp>(op))
    return 6;
  if (isa<math::MathDialect>(op->getDialect()) &&
      !isa<math::AbsFOp, math::FmaOp>(op))
    return 16;
  return 1;
}

double CostModel::getMemoryUs(double bytes) const {
  const runtime::Machine::Compute &compute = machine->compute;
  double cached = std::min(bytes, static_cast<double>(compute.cacheBytes));
  return (cached / compute.cacheGbps + (bytes - cached) / compute.memoryGbps) /
         1e3;
}

double CostModel::getCopyUs(int64_t bytes) const {
  return getKernelLaunchUs() + getMemoryUs(2 * static_cast<double>(bytes));
}

double CostModel::getComputeUs(Operation *op) const {
  if (isa<memref::CopyOp, tensor::InsertSliceOp>(op))
    return getKernelLaunchUs() +
           getMemoryUs(2 * countBytes(op->getOperand(0).getType()));
  auto kernel = dyn_cast<linalg::LinalgOp>(op);
  if (!kernel || kernel.hasDynamicShape())
    return 0;
  double bytes = 0, trips = 1, weight = 0;
  for (Type type : op->getOperandTypes())
    bytes += countBytes(type);
  for (int64_t size : kernel.getStaticLoopRanges())
    trips *= static_cast<double>(size);
  double gflops = machine->compute.vectorGflops;
  if (isFloatContraction(kernel)) {
    StringRef type =
        getRuntimeType(getElementTypeOrSelf(op->getOperand(0)))->name;
    gflops = machine->compute.matmulGflops.at(
        tf32 && type == "f32" ? "tf32" : type.str());
    weight = 2;
  } else {
    kernel.getBlock()->walk([&](Operation *each) { weight += weigh(each); });
  }
  return getKernelLaunchUs() +
         std::max(getMemoryUs(bytes), trips * weight / gflops / 1e3);
}

} // namespace mlir::shoal
