#include "shoal/Analysis/Contraction.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::shoal {

static Value skipExtension(Value value) {
  auto extension = value.getDefiningOp<arith::ExtFOp>();
  return extension ? extension.getIn() : value;
}

static bool addsProductOfInputs(Block &body) {
  Value out = body.getArgument(2);
  auto sum = body.getTerminator()->getOperand(0).getDefiningOp<arith::AddFOp>();
  if (!isa<Float32Type, Float64Type>(out.getType()) || !sum ||
      !llvm::is_contained(sum->getOperands(), out))
    return false;
  Value term = sum.getLhs() == out ? sum.getRhs() : sum.getLhs();
  auto product = term.getDefiningOp<arith::MulFOp>();
  if (!product)
    return false;
  std::array<Value, 2> factors{skipExtension(product.getLhs()),
                               skipExtension(product.getRhs())};
  return llvm::is_contained(factors, body.getArgument(0)) &&
         llvm::is_contained(factors, body.getArgument(1));
}

static bool hasLoopsOfProduct(linalg::LinalgOp op) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  for (AffineMap map : maps)
    if (!map.isProjectedPermutation())
      return false;
  bool contracts = false, reuses = false;
  for (auto [loop, kind] : llvm::enumerate(op.getIteratorTypesArray())) {
    bool parallel = kind == utils::IteratorType::parallel;
    if (maps[2].isFunctionOfDim(loop) != parallel)
      return false;
    bool inLeft = maps[0].isFunctionOfDim(loop);
    bool inRight = maps[1].isFunctionOfDim(loop);
    contracts |= !parallel && inLeft && inRight;
    reuses |= parallel && inLeft != inRight;
  }
  return contracts && reuses &&
         !llvm::is_contained(op.getStaticLoopRanges(), 0);
}

bool isMatrixProduct(linalg::LinalgOp op) {
  return op.getNumDpsInputs() == 2 && op.getNumDpsInits() == 1 &&
         op.getBlock()->getNumArguments() == 3 &&
         addsProductOfInputs(*op.getBlock()) && hasLoopsOfProduct(op);
}

bool isFloatContraction(linalg::LinalgOp op) {
  if (!isMatrixProduct(op))
    return false;
  Type left = getElementTypeOrSelf(op->getOperand(0));
  Type right = getElementTypeOrSelf(op->getOperand(1));
  Type out = getElementTypeOrSelf(op->getOperand(2));
  return left == right &&
         (left == out || (isa<Float16Type, BFloat16Type>(left) && out.isF32()));
}

} // namespace mlir::shoal
