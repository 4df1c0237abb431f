/// \file
/// One walk in program order changes each type in place. Upstream does this
/// with the canonicalizer, which can change results, and which stops at
/// elementwise ops, branches and `scf.while`.

#include "Steps.h"

#include "shoal/Dialect/Shoal/GradOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/Verifier.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::shoal {
namespace {

using Sizes = SmallVector<int64_t>;

bool isDynamic(Type type) {
  return isa<TensorType>(type) && !cast<TensorType>(type).hasStaticShape();
}

LogicalResult requireStatic(ValueRange values) {
  for (Value value : values)
    if (isDynamic(value.getType()))
      return emitError(value.getLoc())
             << "expected a static shape, but got " << value.getType()
             << ", whose sizes do not follow from constants; compile the "
                "program once for each size, or pad to the largest";
  return success();
}

LogicalResult setShape(Value value, ArrayRef<int64_t> shape, Location loc) {
  auto type = cast<TensorType>(value.getType());
  if (type.hasRank() && failed(verifyCompatibleShape(type.getShape(), shape)))
    return emitError(loc) << "expected " << type << ", but the sizes work out "
                          << "to " << type.clone(shape);
  value.setType(type.clone(shape));
  return success();
}

/// Gives each of `targets` the shape of the value that `op` passes to it.
LogicalResult passOn(Operation *op, ValueRange sources, ValueRange targets) {
  for (auto [source, target] : llvm::zip(sources, targets))
    if (auto type = dyn_cast<RankedTensorType>(source.getType());
        type && failed(setShape(target, type.getShape(), op->getLoc())))
      return failure();
  return success();
}

/// Passes shapes into and out of the regions of `scf` ops.
LogicalResult followControlFlow(Operation *op) {
  if (auto loop = dyn_cast<LoopLikeOpInterface>(op))
    return passOn(op, loop.getInits(), loop.getRegionIterArgs());
  Operation *parent = op->getParentOp();
  if (auto exit = dyn_cast<scf::ConditionOp>(op))
    return failure(failed(passOn(op, exit.getArgs(), parent->getResults())) ||
                   failed(passOn(op, exit.getArgs(),
                                 parent->getRegion(1).getArguments())));
  if (!isa<scf::YieldOp>(op))
    return success();
  if (auto loop = dyn_cast<scf::WhileOp>(parent))
    return passOn(op, op->getOperands(), loop.getBeforeArguments());
  return passOn(op, op->getOperands(), parent->getResults());
}

class Refiner {
public:
  LogicalResult refine(Block &block) {
    if (failed(requireStatic(block.getArguments())))
      return failure();
    for (Operation &op : llvm::make_early_inc_range(block))
      if (failed(refine(&op)))
        return failure();
    return success();
  }

private:
  /// Folds the arithmetic behind a scalar or a list of sizes, leaving its ops.
  Attribute evaluate(Value value) {
    if (auto found = constants.find(value); found != constants.end())
      return found->second;
    Attribute constant = fold(value);
    return constants[value] = constant;
  }

  Attribute fold(Value value) {
    if (auto type = dyn_cast<TensorType>(value.getType());
        type &&
        (!type.hasStaticShape() || !type.getElementType().isIntOrIndex() ||
         type.getNumElements() > maxDimensions))
      return nullptr;
    Operation *op = value.getDefiningOp();
    if (auto loop = dyn_cast<scf::ForOp>(
            op ? op : value.getParentBlock()->getParentOp())) {
      auto carried =
          op ? loop.getRegionIterArg(cast<OpResult>(value).getResultNumber())
             : cast<BlockArgument>(value);
      OpOperand *next = loop.getTiedLoopYieldedValue(carried);
      return next && next->get() == carried
                 ? evaluate(loop.getTiedLoopInit(carried)->get())
                 : nullptr;
    }
    if (!op || op->getNumRegions() > 0 || op->getNumResults() > 1)
      return nullptr;
    auto operands = llvm::map_to_vector(op->getOperands(),
                                        [&](Value x) { return evaluate(x); });
    SmallVector<OpFoldResult, 1> results;
    if (failed(op->fold(operands, results)))
      return nullptr;
    // With no result the op has changed in place, and may fold further.
    if (results.empty())
      return fold(value);
    auto same = dyn_cast<Value>(results[0]);
    return same ? evaluate(same) : cast<Attribute>(results[0]);
  }

  Sizes evaluateSizes(ArrayRef<OpFoldResult> sizes) {
    return llvm::map_to_vector(sizes, [&](OpFoldResult size) {
      auto value = dyn_cast<Value>(size);
      auto number = dyn_cast_if_present<IntegerAttr>(
          value ? evaluate(value) : cast<Attribute>(size));
      return number && number.getInt() >= 0 ? number.getInt()
                                            : ShapedType::kDynamic;
    });
  }

  /// Returns what is known of the shape of each result.
  SmallVector<ShapedTypeComponents> inferShapes(Operation *op) {
    SmallVector<ShapedTypeComponents> shapes;
    OpBuilder builder(op);
    ReifiedRankedShapedTypeDims reified;
    if (auto infer = dyn_cast<InferShapedTypeOpInterface>(op)) {
      if (failed(infer.inferReturnTypeComponents(
              op->getContext(), op->getLoc(),
              ValueShapeRange(op->getOperands()),
              op->getDiscardableAttrDictionary(), op->getPropertiesStorage(),
              op->getRegions(), shapes)))
        shapes.clear();
    } else if (auto reshape = dyn_cast<tensor::ReshapeOp>(op)) {
      if (auto sizes = dyn_cast_if_present<DenseIntElementsAttr>(
              evaluate(reshape.getShape())))
        shapes.emplace_back(evaluateSizes(
            SmallVector<OpFoldResult>(sizes.getValues<Attribute>())));
    } else if (op->hasTrait<OpTrait::Elementwise>() ||
               isa<tensor::BitcastOp>(op)) {
      shapes.assign(op->getNumResults(),
                    cast<ShapedType>(op->getOperands().back().getType()));
    } else if (succeeded(reifyResultShapes(builder, op, reified))) {
      for (ArrayRef<OpFoldResult> sizes : reified)
        shapes.emplace_back(evaluateSizes(sizes));
    }
    return shapes;
  }

  LogicalResult refineResults(Operation *op) {
    if (auto update = dyn_cast<DestinationStyleOpInterface>(op))
      return passOn(op, update.getDpsInits(), op->getResults());
    if (isa<scf::ForOp>(op))
      return passOn(op, cast<scf::ForOp>(op).getInitArgs(), op->getResults());
    if (isa<tensor::CastOp, AssumeSharedOp, BarrierOp, StopGradientOp>(op))
      return passOn(op, op->getOperands(), op->getResults());
    if (llvm::none_of(op->getResultTypes(), isDynamic))
      return success();
    for (auto [result, shape] : llvm::zip(op->getResults(), inferShapes(op)))
      if (shape.hasRank() && ShapedType::isStaticShape(shape.getDims()) &&
          failed(setShape(result, shape.getDims(), op->getLoc())))
        return failure();
    return success();
  }

  /// Drops the operands that gave sizes, now that the types do.
  void dropSizes(Operation *op) {
    TypeSwitch<Operation *>(op)
        .Case<tensor::EmptyOp, tensor::SplatOp>(
            [](auto op) { op.getDynamicSizesMutable().clear(); })
        .Case([](tensor::GenerateOp op) {
          op.getDynamicExtentsMutable().clear();
        })
        .Case([](tensor::ExpandShapeOp op) {
          op.setStaticOutputShape(op.getType().getShape());
          op.getOutputShapeMutable().clear();
        })
        .Case<tensor::ExtractSliceOp, tensor::InsertSliceOp,
              tensor::ParallelInsertSliceOp>([&](auto op) {
          Sizes sizes = evaluateSizes(op.getMixedSizes());
          if (ShapedType::isDynamicShape(sizes))
            return;
          op.setStaticSizes(sizes);
          op.getSizesMutable().clear();
        });
  }

  /// The arm that is not taken may be written for other sizes.
  LogicalResult inlineArm(scf::IfOp branch, bool condition) {
    IRRewriter rewriter(branch);
    if (Block *arm = condition ? branch.thenBlock() : branch.elseBlock()) {
      if (failed(refine(*arm)))
        return failure();
      rewriter.replaceAllOpUsesWith(branch, arm->back().getOperands());
      arm->back().erase();
      rewriter.inlineBlockBefore(arm, branch);
    }
    branch.erase();
    return success();
  }

  LogicalResult refine(Operation *op) {
    if (auto branch = dyn_cast<scf::IfOp>(op))
      if (auto known =
              dyn_cast_if_present<BoolAttr>(evaluate(branch.getCondition())))
        return inlineArm(branch, known.getValue());
    if (failed(followControlFlow(op)) || failed(refineResults(op)))
      return failure();
    for (Region &region : op->getRegions())
      for (Block &block : region)
        if (failed(refine(block)))
          return failure();
    if (failed(requireStatic(op->getResults())))
      return failure();
    dropSizes(op);
    if (isa<tensor::CastOp>(op))
      IRRewriter(op).replaceOp(op, op->getOperands());
    return success();
  }

  DenseMap<Value, Attribute> constants;
};

} // namespace

LogicalResult refineShapes(ModuleOp module) {
  for (auto function : module.getOps<func::FuncOp>()) {
    for (Block &block : function) {
      if (failed(Refiner().refine(block)))
        return failure();
      if (auto exit = dyn_cast<func::ReturnOp>(block.back()))
        function.setType(FunctionType::get(module.getContext(),
                                           function.getArgumentTypes(),
                                           exit.getOperandTypes()));
    }
  }
  // Sizes that were dynamic may turn out to disagree.
  return verify(module);
}

} // namespace mlir::shoal
