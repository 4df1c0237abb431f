#include "Host/DeviceOps.h"
#include "shoal/Analysis/BufferRange.h"
#include "shoal/Dialect/Nccl/Nccl.h"
#include "shoal/Target/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_CHECKLOWEREDPASS
#include "shoal/Target/Passes.h.inc"

static bool isScalar(Type type) {
  if (type.isSignlessInteger())
    return type.getIntOrFloatBitWidth() >= 1 &&
           type.getIntOrFloatBitWidth() <= 128;
  return type.isIndex() || getRuntimeType(type);
}

static bool isScalarOp(Operation *op) {
  return isa_and_present<arith::ArithDialect, math::MathDialect,
                         complex::ComplexDialect>(op->getDialect()) ||
         isa<affine::AffineApplyOp, affine::AffineMinOp, affine::AffineMaxOp,
             ub::PoisonOp, scf::ForOp, scf::WhileOp, scf::IfOp,
             scf::IndexSwitchOp, scf::YieldOp, scf::ConditionOp,
             linalg::IndexOp, linalg::YieldOp>(op);
}

static bool isHostOp(Operation *op) {
  return isa<linalg::LinalgOp, nccl::Call, nccl::GroupOp, nccl::WaitOp, RankOp,
             InvokeOp, ViewOp, memref::ViewOp, memref::GetGlobalOp,
             memref::StoreOp, func::ReturnOp>(op);
}

static LogicalResult checkType(Operation *op, Type type) {
  bool onlyScalars = isScalarOp(op);
  if (!onlyScalars && isBuffer(type))
    return cast<MemRefType>(type).getRank() <= 1
               ? success()
               : verifyShapedType(cast<MemRefType>(type),
                                  [&] { return op->emitOpError(); });
  if ((!onlyScalars && isa<nccl::RequestType>(type)) ||
      (!isa<ShapedType>(type) && isScalar(type)))
    return success();
  return op->emitOpError()
         << "expected integers of up to 128 bits, indices, or the floats and "
            "complex numbers that tensors hold"
         << (onlyScalars ? ""
                         : ", or buffers with a static shape, static strides "
                           "and no offset")
         << ", but got " << type;
}

/// Checks what is particular to one kind of op.
static LogicalResult checkDetails(Operation *op) {
  if (auto truncate = dyn_cast<arith::TruncFOp>(op)) {
    auto nearest = arith::RoundingMode::to_nearest_even;
    arith::RoundingMode mode = truncate.getRoundingmode().value_or(nearest);
    if (mode != nearest)
      return op->emitOpError() << "expected rounding to_nearest_even, but got "
                               << arith::stringifyRoundingMode(mode);
  }
  if (isa<memref::LoadOp>(op) && op->hasAttr(readAttrName))
    return op->emitOpError() << "expected no attribute '" << readAttrName
                             << "', which is the compiler's own";
  if (auto rank = dyn_cast<RankOp>(op)) {
    std::optional<int64_t> replicas = getReplicas(op);
    if (!replicas)
      return op->emitOpError() << "expected a module with " << replicasAttrName;
    return rank.getGroup().verifyFor(*replicas,
                                     [&] { return op->emitOpError(); });
  }
  if (auto view = dyn_cast<memref::ViewOp>(op)) {
    BufferRange range = BufferRange::of(view);
    int64_t size = getExtentBytes(cast<MemRefType>(range.root.getType()));
    if (range.begin < 0 || range.end > size)
      return op->emitOpError()
             << "expected a view within " << size << " bytes, but got bytes "
             << range.begin << " to " << range.end;
  }
  return success();
}

static LogicalResult checkOp(Operation *op) {
  bool inKernel = op->getParentOfType<linalg::LinalgOp>() != nullptr;
  if (!isScalarOp(op) && !isa<memref::LoadOp>(op) &&
      (inKernel || !isHostOp(op)))
    return op->emitOpError()
           << "has no lowering to native code"
           << (inKernel ? " inside a kernel, which may only compute on scalars "
                          "and load them"
                        : "");
  SmallVector<Type> types(op->getOperandTypes());
  llvm::append_range(types, op->getResultTypes());
  for (Type type : types)
    if (failed(checkType(op, type)))
      return failure();
  return checkDetails(op);
}

static LogicalResult checkFunction(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return function.emitOpError() << "expected a body of one block, but got "
                                  << function.getBlocks().size();
  unsigned count = function.getNumArguments();
  if (count == 0 || !function.getArgAttr(count - 1, poolAttrName))
    return function.emitOpError()
           << "expected a last argument marked " << poolAttrName;
  for (Type type : function.getArgumentTypes())
    if (!isBuffer(type) || !isContiguous(cast<MemRefType>(type)))
      return function.emitOpError()
             << "expected contiguous buffers as arguments, but got " << type;

  WalkResult walk = function.getBody().walk<WalkOrder::PreOrder>(
      [](Operation *op) { return WalkResult(checkOp(op)); });
  if (walk.wasInterrupted())
    return failure();
  for (const Access &access : getAccesses(function))
    if (auto global = access.range.root.getDefiningOp<memref::GetGlobalOp>();
        global && access.writes)
      return access.op->emitOpError()
             << "expected to write an argument or the pool, but got the "
                "constant "
             << global.getNameAttr();
  return success();
}

static LogicalResult checkModule(ModuleOp module) {
  for (Operation &op : *module.getBody())
    if (!isa<func::FuncOp, memref::GlobalOp, nccl::CommunicatorOp>(op))
      return op.emitOpError() << "has no lowering to native code";
  auto functions = module.getOps<func::FuncOp>();
  if (!llvm::hasSingleElement(functions))
    return emitError(module.getLoc())
           << "expected one function, but got " << llvm::range_size(functions);
  return checkFunction(*functions.begin());
}

namespace {
struct CheckLoweredPass final : impl::CheckLoweredPassBase<CheckLoweredPass> {
  void runOnOperation() override {
    if (failed(checkModule(getOperation())))
      signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace
} // namespace mlir::shoal
