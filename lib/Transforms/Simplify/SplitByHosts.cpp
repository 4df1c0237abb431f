#include "Transforms/Utils/HalfFloats.h"
#include "Transforms/Utils/Kernels.h"
#include "Transforms/Utils/TensorBuilder.h"
#include "shoal/Analysis/CostModel.h"
#include "shoal/Analysis/Partition.h"
#include "shoal/Analysis/Remarks.h"
#include "shoal/Transforms/Simplify/Passes.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_SPLITBYHOSTSPASS
#include "shoal/Transforms/Simplify/Passes.h.inc"
namespace {

class Splitter {
public:
  explicit Splitter(Operation *function)
      : costs(CostModel::of(function)),
        partitions(function->getContext(), getReplicas(function).value_or(1)),
        hosts(partitions.byKey([&](int32_t replica) {
          return replica / costs.getReplicasPerHost();
        })) {}

  void split(AllReduceOp op) {
    Partition whole = partitions.get(op.getGroup());
    Partition near = partitions.meet(whole, hosts);
    if (near == whole || near == partitions.none())
      return;
    RankedTensorType type = op.getType();
    if (op.getKind() == Kind::Mean && type.getElementType().isIntOrIndex())
      return remarkDeclined(op, name, "an integer mean rounds each time");
    if (!mayReduceInTwoLevels(op))
      return remarkDeclined(op, name, roundsPartialResults);
    GroupAttr inside = partitions.getGroup(near);
    if (inside.isRagged())
      return remarkDeclined(op, name, "the hosts hold unequal shares");
    GroupAttr across = partitions.getGroup(partitions.across(near, whole));
    // Or else groups with equal operands would sum them in different orders.
    if (!llvm::all_of(ArrayRef({inside, across}), [&](GroupAttr part) {
          return partitions.refines(partitions.byRank(op.getGroup()),
                                    partitions.byRank(part));
        }))
      return remarkDeclined(op, name, "the groups lie differently on hosts");

    int64_t k = inside.getLargestSize(partitions.getReplicas());
    RankedTensorType piece =
        type.clone(getPieceShape(type.getShape(), std::nullopt, k));
    int64_t bytes = getBytes(piece);
    double flatUs = costs.getCallUs(CallShape::of(op));
    double splitUs =
        costs.getCallUs({CallKind::ReduceScatter, bytes * k, inside}) +
        costs.getCallUs({CallKind::AllReduce, bytes, across}) +
        costs.getCallUs({CallKind::AllGather, bytes * k, inside});
    bool gains = splitUs < flatUs;
    remarkOn(op, gains ? "made" : "declined", name, "three calls take ",
             splitUs, " us instead of ", flatUs);
    if (!gains)
      return;

    TensorBuilder builder(op);
    Value own = ReduceScatterOp::create(builder, piece, op.getKind(),
                                        op.getInput(), nullptr, inside);
    Kind second = op.getKind() == Kind::SquareAdd ? Kind::Add : op.getKind();
    own = AllReduceOp::create(builder, second, own, across);
    replace(op, AllGatherOp::create(builder, type, own, nullptr, inside));
  }

private:
  static constexpr StringLiteral name = "split by hosts";

  CostModel costs;
  Partitions partitions;
  Partition hosts;
};

struct SplitByHostsPass final : impl::SplitByHostsPassBase<SplitByHostsPass> {
  void runOnOperation() override {
    if (failed(requireReplicas(getOperation())))
      return signalPassFailure();
    Splitter splitter(getOperation());
    getOperation().walk([&](AllReduceOp op) { splitter.split(op); });
  }
};

} // namespace
} // namespace mlir::shoal
