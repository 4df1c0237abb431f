#include "Grid.h"
#include "shoal/Conversion/ShardToShoal/Passes.h"
#include "shoal/Runtime/Image.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Shard/IR/ShardDialect.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/CheckedArithmetic.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_CONVERTSHARDTOSHOALPASS
#include "shoal/Conversion/ShardToShoal/Passes.h.inc"
namespace {

std::optional<Kind> toKind(shard::ReductionKind kind) {
  switch (kind) {
    using enum shard::ReductionKind;
  case Sum:
    return Kind::Add;
  case Max:
    return Kind::Max;
  case Min:
    return Kind::Min;
  case Product:
    return Kind::Mul;
  case Average:
    return Kind::Mean;
  case BitwiseAnd:
    return Kind::And;
  case BitwiseOr:
    return Kind::Or;
  default:
    return std::nullopt;
  }
}

/// Builds what takes the place of one op. After an error it gives null values.
class Converter : ImplicitLocOpBuilder {
public:
  Converter(Operation *op, Grid grid)
      : ImplicitLocOpBuilder(op->getLoc(), op), grid(grid) {}

  Value convert(shard::AllGatherOp op) { return gather(op); }
  Value convert(shard::GatherOp op) { return gather(op); }

  Value convert(shard::AllSliceOp op) {
    return SliceOp::create(*this, op.getType(), op.getInput(),
                           dim(op.getSliceAxis()), group(op));
  }

  Value convert(shard::AllToAllOp op) {
    return AllToAllOp::create(*this, op.getType(), op.getInput(),
                              dim(op.getSplitAxis()), dim(op.getConcatAxis()),
                              group(op));
  }

  Value convert(shard::BroadcastOp op) { return broadcast(op); }

  Value convert(shard::ScatterOp op) {
    return SliceOp::create(*this, op.getType(), broadcast(op),
                           dim(op.getScatterAxis()), group(op));
  }

  Value convert(shard::AllReduceOp op) {
    return reduce(op, [&](Kind kind, Value input) {
      return AllReduceOp::create(*this, kind, input, group(op));
    });
  }

  Value convert(shard::ReduceOp op) {
    return reduce(op, [&](Kind kind, Value input) {
      return ReduceOp::create(*this, kind, input, root(op), group(op));
    });
  }

  Value convert(shard::ReduceScatterOp op) {
    return reduce(op, [&](Kind kind, Value input) {
      return ReduceScatterOp::create(*this, op.getType(), kind, input,
                                     dim(op.getScatterAxis()), group(op));
    });
  }

  Value convert(shard::ShiftOp op) {
    auto axis = static_cast<shard::GridAxis>(op.getShiftAxis().getSExtValue());
    return shift(op.getInput(), axis, op.getOffsetAttr().getInt(),
                 op.getRotate());
  }

  /// One dimension after another, so that corners come by way of a neighbour.
  Value convert(shard::UpdateHaloOp op) {
    Value tensor = op.getDestination();
    ArrayRef<int64_t> sizes = op.getStaticHaloSizes();
    ArrayRef<int64_t> shape = cast<ShapedType>(op.getType()).getShape();
    for (auto [dim, axes] : llvm::enumerate(op.getSplitAxes().getAxes())) {
      if (axes.empty() || op.getStaticHaloSizes().empty())
        continue;
      if (dim >= shape.size() || sizes.size() < 2 || sizes[0] < 0 ||
          sizes[1] < 0 ||
          std::max(sizes[0], sizes[1]) > shape[dim] - sizes[0] - sizes[1]) {
        op.emitOpError() << "expected two constant halo sizes for dimension "
                         << dim << ", neither larger than what lies between";
        return nullptr;
      }
      int64_t low = sizes[0], high = sizes[1], end = shape[dim] - high;
      tensor = fillHalo(tensor, dim, axes, /*offset=*/1, end - low, 0, low);
      tensor = fillHalo(tensor, dim, axes, /*offset=*/-1, low, end, high);
      sizes = sizes.drop_front(2);
    }
    return tensor;
  }

  Value convert(shard::ProcessLinearIndexOp) {
    return RankOp::create(*this, GroupAttr::all(getContext()));
  }

  SmallVector<Value> convert(shard::ProcessMultiIndexOp op) {
    return mapAxes(op.getAxes(), [&](shard::GridAxis axis) {
      return RankOp::create(*this, grid.getGroup(axis));
    });
  }

  SmallVector<Value> convert(shard::GridShapeOp op) {
    return mapAxes(op.getAxes(), [&](shard::GridAxis axis) {
      return index(grid.getSize(axis));
    });
  }

private:
  Value index(int64_t value) {
    return arith::ConstantIndexOp::create(*this, value);
  }
  IntegerAttr dim(const APInt &axis) {
    return getI64IntegerAttr(axis.getSExtValue());
  }
  GroupAttr group(auto op) { return grid.getGroup(op.getGridAxes()); }

  /// No axes stand for all of them.
  SmallVector<Value> mapAxes(Grid::Axes axes,
                             function_ref<Value(shard::GridAxis)> each) {
    if (axes.empty())
      return llvm::map_to_vector(llvm::seq<shard::GridAxis>(grid.getRank()),
                                 each);
    return llvm::map_to_vector(axes, each);
  }

  Value root(auto op) {
    Value rank = index(0);
    for (auto [axis, place] : llvm::zip_equal(
             op.getGridAxes(),
             getMixedValues(op.getRoot(), op.getRootDynamic(), *this)))
      rank = createOrFold<arith::AddIOp>(
          createOrFold<arith::MulIOp>(rank, index(grid.getSize(axis))),
          getValueOrCreateConstantIndexOp(*this, getLoc(), place));
    return rank;
  }

  Value gather(auto op) {
    return AllGatherOp::create(*this, op.getType(), op.getInput(),
                               dim(op.getGatherAxis()), group(op));
  }

  Value broadcast(auto op) {
    return BroadcastOp::create(*this, op.getInput(), root(op), group(op));
  }

  /// The operand is first converted to the result's element type.
  Value reduce(auto op, function_ref<Value(Kind, Value)> build) {
    std::optional<Kind> kind = toKind(op.getReduction());
    if (!kind) {
      op.emitOpError() << "expected a reduction that Shoal has, but got "
                       << stringifyEnum(op.getReduction());
      return nullptr;
    }
    Value input = op.getInput();
    Type element = getElementTypeOrSelf(op.getType());
    if (getElementTypeOrSelf(input) == element)
      return build(*kind, input);
    Value empty = tensor::EmptyOp::create(
        *this, cast<ShapedType>(input.getType()).getShape(), element);
    auto convert = [&](OpBuilder &builder, Location loc, ValueRange elements) {
      linalg::YieldOp::create(
          builder, loc,
          convertScalarToDtype(builder, loc, elements[0], element, false));
    };
    return build(
        *kind,
        linalg::MapOp::create(*this, input, empty, convert).getResult()[0]);
  }

  Value shift(Value input, Grid::Axes axes, int64_t offset, bool rotate) {
    int64_t size = grid.getSize(axes);
    offset = rotate ? llvm::mod(offset, size) : std::clamp(offset, -size, size);
    SmallVector<Attribute> pairs;
    for (int64_t from = 0; from < size; ++from)
      if (int64_t to = from + offset; rotate || (to >= 0 && to < size))
        pairs.push_back(getI64ArrayAttr({from, to % size}));
    return PermuteOp::create(*this, input, getArrayAttr(pairs),
                             grid.getGroup(axes));
  }

  /// Sends `count` rows along `dim` to the neighbour at `offset`.
  Value fillHalo(Value tensor, size_t dim, Grid::Axes axes, int64_t offset,
                 int64_t from, int64_t to, int64_t count) {
    if (count == 0)
      return tensor;
    SmallVector<OpFoldResult> sizes =
        tensor::getMixedSizes(*this, getLoc(), tensor);
    sizes[dim] = getIndexAttr(count);
    SmallVector<OpFoldResult> starts(sizes.size(), getIndexAttr(0));
    SmallVector<OpFoldResult> strides(sizes.size(), getIndexAttr(1));
    auto rows = [&](int64_t start) -> Value {
      starts[dim] = getIndexAttr(start);
      return tensor::ExtractSliceOp::create(*this, tensor, starts, sizes,
                                            strides);
    };
    Value received = shift(rows(from), axes, offset, /*rotate=*/false);
    Value rank = RankOp::create(*this, grid.getGroup(axes));
    Value isEdge =
        arith::CmpIOp::create(*this, arith::CmpIPredicate::eq, rank,
                              index(offset > 0 ? 0 : grid.getSize(axes) - 1));
    Value halo = arith::SelectOp::create(*this, isEdge, rows(to), received);
    return tensor::InsertSliceOp::create(*this, halo, tensor, starts, sizes,
                                         strides);
  }

  Grid grid;
};

bool isStatic(Type type) {
  auto shaped = dyn_cast<ShapedType>(type);
  return !shaped || (isa<RankedTensorType>(type) && shaped.hasStaticShape());
}

LogicalResult convertOp(Operation *op, SymbolTableCollection &symbols) {
  using namespace shard;
  if (!llvm::all_of(op->getOperandTypes(), isStatic) ||
      !llvm::all_of(op->getResultTypes(), isStatic))
    return op->emitOpError() << "expected tensors with static shapes";
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case<shard::AllGatherOp, GatherOp, AllSliceOp, shard::AllToAllOp,
            shard::BroadcastOp, ScatterOp, shard::AllReduceOp, shard::ReduceOp,
            shard::ReduceScatterOp, ShiftOp, UpdateHaloOp, ProcessLinearIndexOp,
            ProcessMultiIndexOp, GridShapeOp>([&](auto known) {
        Grid grid(getGrid(op, known.getGridAttr(), symbols));
        SmallVector<Value> values{Converter(op, grid).convert(known)};
        if (llvm::is_contained(values, Value()))
          return failure();
        op->replaceAllUsesWith(values);
        op->erase();
        return success();
      })
      .Case([](ShardOp annotation) -> LogicalResult {
        return annotation.emitOpError()
               << "expected a partitioned program; run shard-partition first";
      })
      .Default([](Operation *other) -> LogicalResult {
        return other->emitOpError() << "has no counterpart in Shoal";
      });
}

LogicalResult setReplicas(ModuleOp module, shard::GridOp grid) {
  int64_t size = 1;
  for (int64_t length : grid.getShape())
    size = llvm::checkedMul(size, length).value_or(0);
  if (ShapedType::isDynamicShape(grid.getShape()) || size < 1 ||
      size > ::shoal::runtime::maxReplicas)
    return grid.emitOpError() << "expected a static shape of 1 to "
                              << ::shoal::runtime::maxReplicas << " devices";
  if (int64_t known = getReplicas(module).value_or(size); known != size)
    return grid.emitOpError() << "expected as many devices as the program's "
                              << known << " replicas, but got " << size;
  module->setAttr(replicasAttrName, Builder(module).getI64IntegerAttr(size));
  return success();
}

struct ConvertShardToShoalPass final
    : impl::ConvertShardToShoalPassBase<ConvertShardToShoalPass> {
  void runOnOperation() override {
    SmallVector<shard::GridOp> grids;
    SmallVector<Operation *> ops;
    getOperation().walk([&](Operation *op) {
      if (auto grid = dyn_cast<shard::GridOp>(op))
        grids.push_back(grid);
      else if (isa_and_present<shard::ShardDialect>(op->getDialect()))
        ops.push_back(op);
    });
    for (shard::GridOp grid : grids)
      if (failed(setReplicas(getOperation(), grid)))
        return signalPassFailure();

    // Backwards, so that what only unused ops use goes too.
    SymbolTableCollection symbols;
    bool isConverted = true;
    for (Operation *op : llvm::reverse(ops)) {
      if (isOpTriviallyDead(op))
        op->erase();
      else
        isConverted &= succeeded(convertOp(op, symbols));
    }
    if (!isConverted)
      return signalPassFailure();
    for (shard::GridOp grid : grids)
      grid.erase();
  }
};

} // namespace
} // namespace mlir::shoal
