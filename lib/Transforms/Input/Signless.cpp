#include "Steps.h"
#include "Transforms/Utils/TensorBuilder.h"

#include "shoal/Dialect/Shoal/LogicalTensors.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"

namespace mlir::shoal {

static bool isUnsigned(Type type) {
  Type element = getElementTypeOrSelf(type);
  return element.isUnsignedInteger() && !element.isInteger(1);
}

/// Whether a TOSA op would take an unsigned operand or result for a signed one.
static bool assumesSigned(Operation *op) {
  using namespace tosa;
  return isa_and_present<TosaDialect>(op->getDialect()) &&
         !isa<AddOp, BitwiseAndOp, BitwiseNotOp, BitwiseOrOp, BitwiseXorOp,
              ClzOp, ConcatOp, ConstOp, EqualOp, GatherOp, IdentityOp, IfOp,
              LogicalLeftShiftOp, LogicalRightShiftOp, PadOp, ReduceSumOp,
              ReshapeOp, ReverseOp, ScatterOp, SelectOp, tosa::SliceOp, SubOp,
              TileOp, TransposeOp, VariableReadOp, VariableWriteOp, WhileOp,
              YieldOp>(op);
}

/// Makes a TOSA op compute in signed integers that hold all of its values.
static LogicalResult widen(Operation *op) {
  for (Type type :
       llvm::concat<Type>(op->getOperandTypes(), op->getResultTypes()))
    if (getElementTypeOrSelf(type).isUnsignedInteger(64))
      return emitError(op->getLoc())
             << "no lowering for '" << op->getName() << "' on " << type
             << "; use 'tensor.bitcast' and the unsigned ops of 'arith'";
  TensorBuilder builder(op);
  auto getWideType = [&](Type type) {
    unsigned width = getElementTypeOrSelf(type).getIntOrFloatBitWidth();
    return builder.getIntegerType(width < 32 ? 32 : 64);
  };
  auto getWideTensor = [&](Value x) {
    return getShapedType(x).clone(getWideType(x.getType()));
  };
  for (OpOperand &use : op->getOpOperands())
    if (Value x = use.get(); isUnsigned(x.getType()))
      use.set(builder.createOrFold<arith::ExtUIOp>(getWideTensor(x), x));
  for (NamedAttribute attr : op->getAttrDictionary())
    if (auto bound = dyn_cast<IntegerAttr>(attr.getValue());
        bound && isUnsigned(bound.getType()))
      op->setAttr(attr.getName(),
                  builder.getIntegerAttr(getWideType(bound.getType()),
                                         int64_t(bound.getUInt())));
  builder.setInsertionPointAfter(op);
  for (Value result : op->getResults()) {
    if (!isUnsigned(result.getType()))
      continue;
    Type narrow = result.getType(), wide = getWideType(narrow);
    auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
    result.setType(getWideTensor(result));
    // A cast from a float saturates.
    if (isa<FloatType>(getElementTypeOrSelf(op->getOperand(0))))
      result = tosa::ClampOp::create(
          builder, result.getType(), result, builder.getIntegerAttr(wide, 0),
          builder.getIntegerAttr(
              wide, int64_t(llvm::maxUIntN(
                        cast<ShapedType>(narrow).getElementTypeBitWidth()))));
    result = arith::TruncIOp::create(builder, narrow, result);
    for (OpOperand *use : uses)
      use->set(result);
  }
  return success();
}

/// Gives a reduction whose elements were unsigned the kind for those.
static void reduceAsUnsigned(Reduction op) {
  if (op.getKind() == Kind::Min || op.getKind() == Kind::Max)
    op.setKind(op.getKind() == Kind::Min ? Kind::UMin : Kind::UMax);
  if (op.getKind() != Kind::Mean)
    return;
  op.setKind(Kind::Add);
  TensorBuilder builder(op);
  Value k = builder.groupSize(op, builder.getI64Type()), sums = op.getResult();
  auto convert = [&](Value x, Type type) {
    return convertScalarToDtype(builder, op.getLoc(), x, type,
                                /*isUnsignedCast=*/true);
  };
  builder.setInsertionPointAfter(op);
  Value means = builder.map(getElementTypeOrSelf(sums), sums, [&](Value sum) {
    return convert(
        arith::DivUIOp::create(builder, convert(sum, k.getType()), k),
        sum.getType());
  });
  sums.replaceAllUsesExcept(means, means.getDefiningOp());
}

static void markSignature(func::FuncOp function) {
  auto mark = UnitAttr::get(function.getContext());
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes()))
    if (isUnsigned(type))
      function.setArgAttr(index, unsignedAttrName, mark);
  for (auto [index, type] : llvm::enumerate(function.getResultTypes()))
    if (isUnsigned(type))
      function.setResultAttr(index, unsignedAttrName, mark);
}

static void markRescale(tosa::RescaleOp op) {
  op.setInputUnsigned(op.getInputUnsigned() ||
                      isUnsigned(op.getInput().getType()));
  op.setOutputUnsigned(op.getOutputUnsigned() || isUnsigned(op.getType()));
}

static void replaceTypes(ModuleOp module, AttrTypeReplacer &replacer) {
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

/// TOSA ops take scales and zero points as operands, and compute on the stored
/// integers.
static LogicalResult dropQuantization(ModuleOp module) {
  WalkResult walk = module.walk([](Operation *op) -> WalkResult {
    if (!isa<quant::QuantizeCastOp, quant::DequantizeCastOp>(op))
      return success();
    return emitError(op->getLoc())
           << "no lowering for '" << op->getName()
           << "'; run mlir-opt's --lower-quant-ops first";
  });
  AttrTypeReplacer replacer;
  replacer.addReplacement([](quant::QuantizedType type) {
    return IntegerType::get(
        type.getContext(), type.getStorageTypeIntegralWidth(),
        type.isSigned() ? IntegerType::Signless : IntegerType::Unsigned);
  });
  replaceTypes(module, replacer);
  return failure(walk.wasInterrupted());
}

static void dropSigns(ModuleOp module) {
  AttrTypeReplacer replacer;
  replacer.addReplacement([](IntegerType type) {
    return IntegerType::get(type.getContext(), type.getWidth());
  });
  replacer.addReplacement([&](DenseIntElementsAttr value) {
    return value.bitcast(replacer.replace(value.getElementType()));
  });
  replaceTypes(module, replacer);
  module.walk([](Operation *op) {
    if (isa<UnrealizedConversionCastOp, tensor::BitcastOp,
            quant::StorageCastOp>(op) &&
        llvm::equal(op->getOperandTypes(), op->getResultTypes()))
      IRRewriter(op).replaceOp(op, op->getOperands());
  });
}

LogicalResult makeSignless(ModuleOp module) {
  if (failed(dropQuantization(module)))
    return failure();
  SmallVector<Reduction> reductions;
  SmallVector<Operation *> signedOps;
  module.walk([&](Operation *op) {
    if (auto function = dyn_cast<func::FuncOp>(op))
      markSignature(function);
    else if (auto rescale = dyn_cast<tosa::RescaleOp>(op))
      markRescale(rescale);
    else if (assumesSigned(op))
      signedOps.push_back(op);
    else if (isa<Reduction>(op) && isUnsigned(op->getResult(0).getType()))
      reductions.push_back(cast<Reduction>(op));
  });
  if (!reductions.empty() && failed(requireReplicas(module)))
    return failure();
  for (Operation *op : signedOps)
    if (failed(widen(op)))
      return failure();
  dropSigns(module);
  llvm::for_each(reductions, reduceAsUnsigned);
  return success();
}

} // namespace mlir::shoal
