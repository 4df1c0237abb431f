#include "Transforms/Utils/Kernels.h"
#include "Transforms/Utils/TensorBuilder.h"
#include "shoal/Analysis/Preconditions.h"
#include "shoal/Dialect/Nccl/Nccl.h"
#include "shoal/Transforms/Collectives/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_LEGALIZELAYOUTSPASS
#include "shoal/Transforms/Collectives/Passes.h.inc"
namespace {

/// Converts between tensors and their k pieces, laid one after another.
class Packer {
public:
  explicit Packer(Grouped op) : builder(op), k(op.getGroupSize()) {}

  bool isPacked(Value whole, std::optional<int64_t> dim) const {
    ShapedType type = getShapedType(whole);
    return type.getNumElements() == 0 ||
           CutShape(type.getShape(), dim).hasPlainPieces(k);
  }

  /// Returns the pieces of `whole` as [k, outer, the rest of a piece].
  Value pack(Value whole, std::optional<int64_t> dim) {
    CutShape shape(getShapedType(whole).getShape(), dim);
    return swapLeadingDims(builder.cutIntoPieces(whole, shape, k));
  }

  /// Joins `pieces`, of any shape, into a tensor of `type`, without the
  /// padding.
  Value unpack(Value pieces, ShapedType type, std::optional<int64_t> dim) {
    CutShape shape(type.getShape(), dim);
    int64_t run = llvm::divideCeilSigned(shape.size, k) * shape.inner;
    return builder.joinPieces(
        swapLeadingDims(builder.reshape(pieces, {k, shape.outer, run})), type,
        dim);
  }

  Value legalize(ReduceScatterOp op) {
    if (isPacked(op.getInput(), op.getDim()))
      return nullptr;
    RankedTensorType type = op.getType();
    Value piece = ReduceScatterOp::create(
        builder, type.clone({type.getNumElements()}), op.getKind(),
        pack(op.getInput(), op.getDim()), nullptr, op.getGroup());
    return builder.reshape(piece, type.getShape());
  }

  Value legalize(AllGatherOp op) {
    if (isPacked(op, op.getDim()))
      return nullptr;
    RankedTensorType piece = op.getInput().getType();
    Value pieces =
        AllGatherOp::create(builder, piece.clone({k * piece.getNumElements()}),
                            op.getInput(), nullptr, op.getGroup());
    return unpack(pieces, op.getType(), op.getDim());
  }

  Value legalize(AllToAllOp op) {
    if (isPacked(op.getInput(), op.getSplit()) && isPacked(op, op.getConcat()))
      return nullptr;
    Value sent = pack(op.getInput(), op.getSplit());
    Value received =
        AllToAllOp::create(builder, sent.getType(), sent, 0, 0, op.getGroup());
    return unpack(received, op.getType(), op.getConcat());
  }

private:
  Value swapLeadingDims(Value tensor) {
    ShapedType type = getShapedType(tensor);
    auto shape = llvm::to_vector(type.getShape());
    std::swap(shape[0], shape[1]);
    if (shape[0] == 1 || shape[1] == 1)
      return builder.reshape(tensor, shape);
    Value empty =
        tensor::EmptyOp::create(builder, shape, type.getElementType());
    return linalg::TransposeOp::create(builder, tensor, empty,
                                       ArrayRef<int64_t>({1, 0, 2}))
        ->getResult(0);
  }

  TensorBuilder builder;
  int64_t k;
};

struct LegalizeLayoutsPass final
    : impl::LegalizeLayoutsPassBase<LegalizeLayoutsPass> {
  void runOnOperation() override {
    if (failed(requireReplicas(getOperation())) ||
        failed(requireTensorProgram(getOperation())))
      return signalPassFailure();
    if (nccl::hasExtensions(getOperation(), nccl::Extensions::Cuts))
      return;
    getOperation().walk([](Collective op) {
      Value legal = TypeSwitch<Operation *, Value>(op)
                        .Case<ReduceScatterOp, AllGatherOp, AllToAllOp>(
                            [&](auto cut) { return Packer(op).legalize(cut); })
                        .Default(Value());
      if (legal)
        replace(op, legal);
    });
  }
};

} // namespace
} // namespace mlir::shoal
