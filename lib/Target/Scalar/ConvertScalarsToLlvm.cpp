#include "Target/Lowering.h"
#include "shoal/Dialect/Host/Host.h"
#include "shoal/Target/Passes.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ComplexToLLVM/ComplexToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Transforms/DialectConversion.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_CONVERTSCALARSTOLLVMPASS
#include "shoal/Target/Passes.h.inc"

/// Upstream's patterns assume that they are given types that LLVM has.
static LogicalResult checkTypes(Operation *op) {
  if (isa_and_present<LLVM::LLVMDialect>(op->getDialect()) ||
      isa<UnrealizedConversionCastOp>(op))
    return success();
  bool computes =
      isa_and_present<arith::ArithDialect, math::MathDialect>(
          op->getDialect()) &&
      !isa<arith::ConstantOp, arith::SelectOp, arith::BitcastOp>(op);
  for (TypeRange types :
       {TypeRange(op->getOperands()), TypeRange(op->getResults())})
    for (Type type : types) {
      if (!host::isScalar(type) && !isa<LLVM::LLVMPointerType>(type))
        return op->emitOpError()
               << "expected scalars and pointers, but got " << type;
      if (computes && isa<FloatType>(type) &&
          !isa<Float16Type, Float32Type, Float64Type>(type))
        return op->emitOpError() << "expected shoal-expand-math to have "
                                    "rewritten arithmetic on "
                                 << type;
    }
  return success();
}

/// Replaces the math ops that LLVM has no intrinsic for by calls of libm, where
/// they have the same names.
static void callLibm(ModuleOp module, SymbolTableCollection &symbols) {
  module.walk([&](Operation *op) {
    if (!isa<math::AcoshOp, math::AsinhOp, math::AtanhOp, math::CbrtOp,
             math::ErfOp, math::ErfcOp, math::ExpM1Op, math::Log1pOp>(op) ||
        op->getResult(0).getType().isF16())
      return;
    ImplicitLocOpBuilder b(op->getLoc(), op->getContext());
    Type type = op->getResult(0).getType();
    std::string name = op->getName().stripDialect().str();
    name += type.isF32() ? "f" : "";
    SymbolTable &table =
        symbols.getSymbolTable(SymbolTable::getNearestSymbolTable(op));
    auto signature = LLVM::LLVMFunctionType::get(type, type);
    if (!table.lookup(name))
      table.insert(LLVM::LLVMFuncOp::create(b, name, signature));
    auto callee = table.lookup<LLVM::LLVMFuncOp>(name);
    if (!callee || callee.getFunctionType() != signature)
      return;
    b.setInsertionPoint(op);
    op->replaceAllUsesWith(LLVM::CallOp::create(b, callee, op->getOperands()));
    op->erase();
  });
}

static LogicalResult convertToLlvm(ModuleOp module) {
  auto check = [](Operation *op) { return WalkResult(checkTypes(op)); };
  if (module.walk<WalkOrder::PreOrder>(check).wasInterrupted())
    return failure();
  SymbolTableCollection symbols;
  callLibm(module, symbols);
  if (failed(lowerToBranches(module)))
    return failure();

  MLIRContext *context = module.getContext();
  LLVMTypeConverter converter(context);
  // Only bits are left of bf16, and LLVM would round them again when it moves
  // them. The fp8 types are integers already.
  converter.addConversion(
      [&](BFloat16Type) { return IntegerType::get(context, 16); });
  RewritePatternSet patterns(context);
  populateAffineToStdConversionPatterns(patterns);
  arith::populateArithToLLVMConversionPatterns(converter, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
  populateComplexToLLVMConversionPatterns(converter, patterns);
  populateFuncToLLVMConversionPatterns(converter, patterns, &symbols);
  populateMathToLLVMConversionPatterns(converter, patterns);
  ub::populateUBToLLVMConversionPatterns(converter, patterns);

  LLVMConversionTarget target(*context);
  target.addLegalOp<ModuleOp>();
  target.addLegalDialect("nvvm");
  ConversionConfig config;
  config.foldingMode = DialectConversionFoldingMode::Never;
  return applyFullConversion(module, target, std::move(patterns), config);
}

namespace {
struct ConvertScalarsToLlvmPass final
    : impl::ConvertScalarsToLlvmPassBase<ConvertScalarsToLlvmPass> {
  void runOnOperation() override {
    if (failed(convertToLlvm(getOperation())))
      signalPassFailure();
  }
};
} // namespace
} // namespace mlir::shoal
