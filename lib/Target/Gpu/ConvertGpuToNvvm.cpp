#include "Target/Lowering.h"
#include "shoal/Dialect/Host/Host.h"
#include "shoal/Target/Passes.h"

#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Transforms/DialectConversion.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_CONVERTGPUTONVVMPASS
#include "shoal/Target/Passes.h.inc"

static LogicalResult convertKernels(ModuleOp kernels) {
  using namespace math;
  MLIRContext *context = kernels.getContext();
  LLVMTypeConverter converter(context);
  RewritePatternSet patterns(context);
  populateGpuToNVVMConversionPatterns(converter, patterns);

  ConversionTarget target(*context);
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  target.addIllegalOp<gpu::ThreadIdOp, gpu::BlockIdOp, gpu::GridDimOp,
                      gpu::ShuffleOp, gpu::BarrierOp>();
  auto declines = [](Operation *op) {
    return !op->getParentOfType<func::FuncOp>() ||
           !llvm::all_of(op->getOperandTypes(), host::isScalar);
  };
  target.addDynamicallyLegalDialect<MathDialect>(declines);
  // LLVM's remainder is not exact on GPUs. The ops after it are instructions.
  target.addDynamicallyLegalOp<arith::RemFOp>(declines);
  target.addLegalOp<AbsFOp, AbsIOp, CeilOp, CopySignOp, CountLeadingZerosOp,
                    CountTrailingZerosOp, CtPopOp, FloorOp, FmaOp, IsFiniteOp,
                    IsNaNOp, RoundEvenOp, RoundOp, RsqrtOp, SqrtOp, TruncOp>();
  return applyPartialConversion(kernels, target, std::move(patterns));
}

namespace {
struct ConvertGpuToNvvmPass final
    : impl::ConvertGpuToNvvmPassBase<ConvertGpuToNvvmPass> {
  void runOnOperation() override {
    for (ModuleOp kernels : getOperation().getOps<ModuleOp>())
      if (failed(convertKernels(kernels)))
        signalPassFailure();
  }
};
} // namespace
} // namespace mlir::shoal
