#include "Transforms/Utils/Kernels.h"
#include "Transforms/Utils/TensorBuilder.h"
#include "shoal/Analysis/Preconditions.h"
#include "shoal/Transforms/Collectives/Passes.h"

#include "mlir/IR/Matchers.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_LOWERLOCALOPSPASS
#include "shoal/Transforms/Collectives/Passes.h.inc"
namespace {

/// A piece that k divides is a view. Another is read element by element, which
/// fuses with its consumer and needs no padded copy of the whole.
Value lowerSlice(SliceOp op, TensorBuilder &builder) {
  RankedTensorType type = op.getType();
  int64_t dim = op.getDim().value_or(0);
  Value whole = op.getInput();
  if (!op.getDim())
    whole = builder.reshape(whole, getShapedType(whole).getNumElements());
  int64_t size = getShapedType(whole).getDimSize(dim);
  Value first =
      arith::MulIOp::create(builder, RankOp::create(builder, op.getGroup()),
                            builder.index(type.getDimSize(dim)));

  if (size % Grouped(op).getGroupSize() == 0) {
    SmallVector<OpFoldResult> offsets(type.getRank(), builder.getIndexAttr(0));
    SmallVector<OpFoldResult> strides(type.getRank(), builder.getIndexAttr(1));
    offsets[dim] = first;
    return tensor::ExtractSliceOp::create(
        builder, type, whole, offsets,
        getAsIndexOpFoldResult(op.getContext(), type.getShape()), strides);
  }
  return builder.map(type, ValueRange(), [&](ValueRange) -> Value {
    SmallVector<Value> indices;
    for (int64_t loop : llvm::seq(type.getRank()))
      indices.push_back(linalg::IndexOp::create(builder, loop));
    Value wanted = arith::AddIOp::create(builder, indices[dim], first);
    Value last = builder.index(size - 1);
    indices[dim] = arith::MinSIOp::create(builder, wanted, last);
    Value exists =
        arith::CmpIOp::create(builder, arith::CmpIPredicate::sle, wanted, last);
    Value element = tensor::ExtractOp::create(builder, whole, indices);
    return arith::SelectOp::create(builder, exists, element,
                                   builder.zero(type.getElementType()));
  });
}

/// Returns what takes the op's place, or null if it has to stay.
Value lower(Grouped op) {
  if (isa<RankOp>(op))
    return nullptr;
  TensorBuilder builder(op);
  Value input = op->getOperand(0);
  if (isa<VaryOp, AssumeSharedOp>(op))
    return input;
  ShapedType type = getShapedType(op->getResult(0));
  Type element = type.getElementType();
  if (type.getNumElements() == 0)
    return tensor::EmptyOp::create(builder, type.getShape(), element);
  if (auto slice = dyn_cast<SliceOp>(*op))
    return lowerSlice(slice, builder);
  if (auto permute = dyn_cast<PermuteOp>(*op);
      permute && permute.getPairs().empty())
    return tensor::SplatOp::create(builder, builder.zero(element), type);

  bool mayHaveBadRoot = isa<BroadcastOp, ReduceOp>(op) &&
                        !matchPattern(op->getOperand(1), m_Zero());
  if (op.getGroupSize() > 1 || mayHaveBadRoot)
    return nullptr;
  if (auto reduction = dyn_cast<Reduction>(*op);
      reduction && reduction.getKind() == Kind::SquareAdd)
    input =
        builder.map(element, input, [&](Value x) { return builder.square(x); });
  return builder.reshape(input, type.getShape());
}

struct LowerLocalOpsPass final
    : impl::LowerLocalOpsPassBase<LowerLocalOpsPass> {
  void runOnOperation() override {
    if (failed(requireReplicas(getOperation())) ||
        failed(requireTensorProgram(getOperation())))
      return signalPassFailure();
    getOperation().walk([](Grouped op) {
      if (Value local = lower(op))
        replace(op, local);
    });
  }
};

} // namespace
} // namespace mlir::shoal
