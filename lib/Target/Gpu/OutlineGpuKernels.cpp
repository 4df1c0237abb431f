#include "LaunchConfig.h"
#include "Target/Lowering.h"
#include "shoal/Analysis/BufferRange.h"
#include "shoal/Dialect/Host/Host.h"
#include "shoal/Target/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_OUTLINEGPUKERNELSPASS
#include "shoal/Target/Passes.h.inc"

/// CUDA's limit, from PTX 8.1 on.
constexpr int64_t maxParameterBytes = 32764;

/// Moves `op` into a kernel of one iteration.
static void runOnOneThread(Operation *op) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  auto kernel = linalg::GenericOp::create(
      b, ValueRange(), ValueRange(), ArrayRef<AffineMap>(),
      ArrayRef<utils::IteratorType>(),
      [](OpBuilder &body, Location loc, ValueRange) {
        linalg::YieldOp::create(body, loc);
      });
  op->moveBefore(kernel.getBody()->getTerminator());
}

/// The host cannot touch the device's memory. It has its own constants.
static void replaceHostAccess(Operation *op) {
  if (isa<memref::StoreOp>(op))
    return runOnOneThread(op);
  auto load = dyn_cast<memref::LoadOp>(op);
  if (load && !BufferRange::of(load.getMemRef())
                   .root.getDefiningOp<memref::GetGlobalOp>())
    IRRewriter(op).replaceOpWithNewOp<host::ReadOp>(
        op, load.getType(), load.getMemRef(), load.getIndices());
}

static LogicalResult checkParameters(func::FuncOp kernel) {
  uint64_t bytes = 0;
  for (Type type : kernel.getArgumentTypes()) {
    int64_t size = isa<LLVM::LLVMPointerType>(type) ? 8 : getElementBytes(type);
    bytes = llvm::alignTo(bytes, size) + size;
  }
  if (bytes <= maxParameterBytes)
    return success();
  return emitError(kernel.getLoc())
         << "expected a kernel's buffers and scalars to fit CUDA's "
         << maxParameterBytes << " bytes of parameters, but they take " << bytes
         << "; gather the scalars in a tensor";
}

namespace {
struct OutlineGpuKernelsPass final
    : impl::OutlineGpuKernelsPassBase<OutlineGpuKernelsPass> {
  void runOnOperation() override {
    if (failed(checkLoweredOps(getOperation())))
      return signalPassFailure();
    walkHostOps(getOperation(), replaceHostAccess);
    auto build = [&](ImplicitLocOpBuilder &b, Kernel &kernel,
                     func::FuncOp function) -> CallBuilder {
      if (failed(checkParameters(function)))
        signalPassFailure();
      LaunchConfig config(kernel);
      buildThread(b, kernel, config, function.getArguments());
      StringRef name = function.getName();
      return [name, config](ImplicitLocOpBuilder &b, ValueRange arguments) {
        auto [x, z] = config.getBlocks();
        int64_t threads[] = {config.getBlockThreads(), 1, 1};
        if (config.parts > 1)
          host::LaunchOp::create(b, name, arguments,
                                 ArrayRef<int64_t>{x, config.parts, z},
                                 threads);
        host::LaunchOp::create(b, name, arguments, ArrayRef<int64_t>{x, 1, z},
                               threads);
      };
    };
    // Only the lanes depend on where the buffers lie.
    outlineKernels(getOperation(), build, [](const Kernel &kernel) {
      return LaunchConfig(kernel).lanes;
    });
  }
};
} // namespace
} // namespace mlir::shoal
