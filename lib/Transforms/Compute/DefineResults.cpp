#include "Accumulators.h"
#include "FloatFlags.h"
#include "Guards.h"
#include "Transforms/Utils/Kernels.h"

#include "shoal/Transforms/Compute/Passes.h"

#include "mlir/Conversion/ComplexToStandard/ComplexToStandard.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Transforms/DialectConversion.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_DEFINERESULTSPASS
#include "shoal/Transforms/Compute/Passes.h.inc"
namespace {

/// Upstream folds (x - y) + y, log(exp(x)) and x * 1 to x, none of which holds
/// for complex floats.
bool foldsWrongly(Operation *op) {
  return isa<complex::AddOp, complex::SubOp, complex::MulOp, complex::ExpOp,
             complex::LogOp>(op);
}

/// Spells an affine op in `arith`, since it too can divide and overflow.
LogicalResult expandAffine(RewriterBase &rewriter, Operation *op) {
  Location loc = op->getLoc();
  AffineMap map = op->getAttrOfType<AffineMapAttr>("map").getValue();
  auto values = affine::expandAffineMap(rewriter, loc, map, op->getOperands());
  if (!values)
    return failure();
  Value result = values->front();
  for (Value value : llvm::drop_begin(*values))
    if (isa<affine::AffineMinOp>(op))
      result = arith::MinSIOp::create(rewriter, loc, result, value);
    else
      result = arith::MaxSIOp::create(rewriter, loc, result, value);
  rewriter.replaceOp(op, result);
  return success();
}

/// Rewrites `op` if it hides something undefined where no guard can go.
LogicalResult expose(RewriterBase &rewriter, Operation *op) {
  rewriter.setInsertionPoint(op);
  if (isa<affine::AffineApplyOp, affine::AffineMinOp, affine::AffineMaxOp>(op))
    return expandAffine(rewriter, op);

  // A named op's body follows from its name, and may not be changed.
  auto named = dyn_cast<linalg::LinalgOp>(op);
  if (named && !isa<linalg::GenericOp>(op) &&
      llvm::any_of(*named.getBlock(), [](Operation &inner) {
        return isPartialArithmetic(&inner) || foldsWrongly(&inner);
      }))
    return linalg::generalizeNamedOp(rewriter, named);

  // Where nothing reads these zeros, shoal-generalize drops them again.
  auto empty = dyn_cast<tensor::EmptyOp>(op);
  if (empty && empty.getType().hasStaticShape())
    rewriter.replaceOp(op, createZero(rewriter, op->getLoc(), empty.getType()));

  if (auto extract = dyn_cast<tensor::ExtractOp>(op);
      extract &&
      llvm::is_contained(extract.getTensor().getType().getShape(), 0))
    rewriter.replaceOp(op,
                       createZero(rewriter, op->getLoc(), extract.getType()));
  return success();
}

void dropPoisonFlags(Operation *op) {
  if (auto wrapping = dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(op))
    op->setAttr(wrapping.getIntegerOverflowAttrName(),
                arith::IntegerOverflowFlagsAttr::get(
                    op->getContext(), arith::IntegerOverflowFlags::none));
  TypeSwitch<Operation *>(op)
      .Case<arith::DivSIOp, arith::DivUIOp, arith::ShRSIOp, arith::ShRUIOp>(
          [](auto exact) { exact.setIsExact(false); });
  dropFloatFlags(op, arith::FastMathFlags::nnan | arith::FastMathFlags::ninf);
}

/// Keeps one op's indices, offsets or steps in range.
class Clamps {
public:
  Clamps(Operation *op, const KnownRanges &ranges)
      : ranges(ranges), builder(op), loc(op->getLoc()) {}

  void indices(MutableOperandRange indices, RankedTensorType type) {
    for (auto [index, size] : llvm::zip_equal(indices, type.getShape()))
      index.set(clamp(index.get(), size - 1));
  }

  /// Moves a slice's window, keeping its size, until it lies inside `whole`.
  template <typename SliceOp>
  void offsets(SliceOp op, RankedTensorType whole) {
    SmallVector<OpFoldResult> offsets = op.getMixedOffsets();
    for (auto [offset, size, stride, extent] :
         llvm::zip_equal(offsets, op.getStaticSizes(), op.getMixedStrides(),
                         whole.getShape())) {
      // The verifier has checked a static window, and a dynamic size has no
      // lowering.
      if ((isa<Attribute>(offset) && isa<Attribute>(stride)) ||
          ShapedType::isDynamic(size) || ShapedType::isDynamic(extent))
        continue;
      Value start = index(offset);
      Value span = builder.createOrFold<arith::MulIOp>(loc, index(stride),
                                                       index(size - 1));
      OpFoldResult last = getAsOpFoldResult(
          builder.createOrFold<arith::SubIOp>(loc, index(extent - 1), span));
      std::optional<int64_t> known = getConstantIntValue(last);
      offset =
          known ? clamp(start, *known) : createClamp(builder, loc, start, last);
    }
    auto [constants, values] = decomposeMixedValues(offsets);
    op.setStaticOffsets(constants);
    op.getOffsetsMutable().assign(values);
  }

  void steps(MutableArrayRef<OpOperand> steps, bool isUnsigned = false) {
    for (OpOperand &step : steps) {
      ConstantIntRanges range = ranges.get(step.get());
      if (isUnsigned ? !range.umin().isZero()
                     : range.smin().isStrictlyPositive())
        continue;
      Value one = arith::ConstantOp::create(
          builder, loc, builder.getOneAttr(step.get().getType()));
      if (isUnsigned)
        step.set(arith::MaxUIOp::create(builder, loc, step.get(), one));
      else
        step.set(arith::MaxSIOp::create(builder, loc, step.get(), one));
    }
  }

private:
  Value index(OpFoldResult value) {
    return getValueOrCreateConstantIndexOp(builder, loc, value);
  }
  Value index(int64_t value) { return index(builder.getIndexAttr(value)); }

  Value clamp(Value value, int64_t last) {
    if (ranges.isWithin(value, 0, last))
      return value;
    return createClamp(builder, loc, value, builder.getIndexAttr(last));
  }

  const KnownRanges &ranges;
  OpBuilder builder;
  Location loc;
};

void guard(Operation *op, const KnownRanges &ranges) {
  if (isPartialArithmetic(op))
    return guardArithmetic(op, ranges);
  Clamps clamps(op, ranges);
  TypeSwitch<Operation *>(op)
      .Case([&](tensor::ExtractOp op) {
        clamps.indices(op.getIndicesMutable(), op.getTensor().getType());
      })
      .Case([&](tensor::InsertOp op) {
        if (llvm::is_contained(op.getType().getShape(), 0))
          op.replaceAllUsesWith(op.getDest());
        else
          clamps.indices(op.getIndicesMutable(), op.getType());
      })
      .Case([&](tensor::ExtractSliceOp op) {
        clamps.offsets(op, op.getSourceType());
      })
      .Case([&](tensor::InsertSliceOp op) { clamps.offsets(op, op.getType()); })
      .Case([&](tensor::ParallelInsertSliceOp op) {
        // Only insertions may stand in the terminator of an scf.forall.
        Clamps(op->getParentOp(), ranges).offsets(op, op.getDestType());
      })
      .Case([&](scf::ForOp op) {
        clamps.steps(op.getStepMutable(), op.getUnsignedCmp());
        guardCounter(op, ranges);
      })
      .Case([&](scf::ParallelOp op) { clamps.steps(op.getStepMutable()); })
      .Case([&](scf::ForallOp op) {
        clamps.steps(op.getDynamicStepMutable());
        SmallVector<int64_t> steps(op.getStaticStep());
        for (int64_t &step : steps)
          if (ShapedType::isStatic(step))
            step = std::max<int64_t>(step, 1);
        op.setStaticStep(steps);
      });
}

/// Upstream knows better of the ops on the parts of complex numbers.
LogicalResult expandComplexIdentities(func::FuncOp function) {
  // A complex product is no longer recognizable once it is in parts.
  function.walk([](linalg::GenericOp kernel) {
    if (kernel.hasPureTensorSemantics() && !kernel.hasDynamicShape())
      for (OpOperand &output : kernel.getOutputsMutable())
        if (isa<ComplexType>(getElementTypeOrSelf(output.get())))
          protectLongProduct(kernel, output);
  });
  SmallVector<Operation *> ops;
  function.walk([&](Operation *op) {
    if (foldsWrongly(op))
      ops.push_back(op);
  });
  RewritePatternSet patterns(function.getContext());
  populateComplexToStandardConversionPatterns(patterns);
  ConversionTarget target(*function.getContext());
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  for (Operation *op : ops)
    target.addIllegalOp(op->getName());
  ConversionConfig config;
  config.foldingMode = DialectConversionFoldingMode::Never;
  return applyPartialConversion(ops, target, std::move(patterns), config);
}

struct DefineResultsPass final
    : impl::DefineResultsPassBase<DefineResultsPass> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    WalkResult exposed = getOperation().walk(
        [&](Operation *op) -> WalkResult { return expose(rewriter, op); });
    if (exposed.wasInterrupted() ||
        failed(expandComplexIdentities(getOperation())))
      return signalPassFailure();

    // The walk does not visit the ops that guards add.
    KnownRanges ranges;
    getOperation().walk<WalkOrder::PreOrder>([&](Operation *op) {
      dropPoisonFlags(op);
      guard(op, ranges);
      ranges.learn(op);
    });
  }
};

} // namespace
} // namespace mlir::shoal
