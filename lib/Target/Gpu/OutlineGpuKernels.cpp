#include "Target/Host/DeviceOps.h"
#include "Target/Kernel/Outline.h"
#include "Threads.h"
#include "shoal/Analysis/BufferRange.h"
#include "shoal/Dialect/Shoal/Types.h"
#include "shoal/Target/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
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
static void replaceHostAccesses(ModuleOp module) {
  SmallVector<Operation *> stores;
  module.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (isa<linalg::LinalgOp>(op))
      return WalkResult::skip();
    if (isa<memref::StoreOp>(op))
      stores.push_back(op);
    auto load = dyn_cast<memref::LoadOp>(op);
    if (load && !BufferRange::of(load.getMemRef())
                     .root.getDefiningOp<memref::GetGlobalOp>())
      load->setAttr(readAttrName, UnitAttr::get(load.getContext()));
    return WalkResult::advance();
  });
  llvm::for_each(stores, runOnOneThread);
}

static LogicalResult checkParameters(func::CallOp call) {
  uint64_t bytes = 0;
  for (Type type : call.getOperandTypes()) {
    int64_t size = isa<LLVM::LLVMPointerType>(type) ? 8 : getElementBytes(type);
    bytes = llvm::alignTo(bytes, size) + size;
  }
  if (bytes <= maxParameterBytes)
    return success();
  return emitError(call.getLoc())
         << "expected a kernel's buffers and scalars to fit CUDA's "
         << maxParameterBytes << " bytes of parameters, but they take " << bytes
         << "; gather the scalars in a tensor";
}

namespace {
struct OutlineGpuKernelsPass final
    : impl::OutlineGpuKernelsPassBase<OutlineGpuKernelsPass> {
  void runOnOperation() override {
    replaceHostAccesses(getOperation());
    // For each function, the launches that make up a call of it.
    llvm::StringMap<SmallVector<DenseI64ArrayAttr>> launches;
    auto build = [&](ImplicitLocOpBuilder &b, Kernel &kernel,
                     ValueRange arguments) {
      auto function = cast<func::FuncOp>(b.getBlock()->getParentOp());
      Schedule schedule(kernel);
      buildThread(b, kernel, schedule, arguments);

      int64_t number = launches.size(), threads = schedule.getBlockThreads();
      auto [x, z] = schedule.getBlocks();
      auto launch = [&](int64_t y) {
        launches[function.getName()].push_back(
            b.getDenseI64ArrayAttr({number, x, y, z, threads, 1, 1}));
      };
      if (schedule.parts > 1)
        launch(schedule.parts);
      launch(1);
    };
    // Of a schedule, only the lanes depend on where the buffers lie.
    outlineKernels(getOperation(), build,
                   [](const Kernel &kernel) { return Schedule(kernel).lanes; });

    getOperation().walk([&](func::CallOp call) {
      if (failed(checkParameters(call)))
        return signalPassFailure();
      OpBuilder b(call);
      for (DenseI64ArrayAttr launch : launches[call.getCallee()])
        b.clone(*call)->setAttr(launchAttrName, launch);
      call.erase();
    });
  }
};
} // namespace
} // namespace mlir::shoal
