#include "shoal/Analysis/BufferRange.h"
#include "shoal/Dialect/Nccl/Nccl.h"
#include "shoal/Transforms/Buffers/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_VERIFYBUFFERSPASS
#include "shoal/Transforms/Buffers/Passes.h.inc"
namespace {

LogicalResult verifyApart(ArrayRef<Access> earlier, ArrayRef<Access> later,
                          StringRef whose) {
  auto conflict = findConflict(earlier, later);
  if (!conflict)
    return success();
  auto [first, second] = *conflict;
  InFlightDiagnostic error =
      second.op->emitOpError()
      << "expected to leave alone the buffers of " << whose << ", but it "
      << (second.writes ? "writes" : "reads") << " bytes "
      << std::max(first.range.begin, second.range.begin) << " to "
      << std::min(first.range.end, second.range.end) << ", which that call "
      << (first.writes ? "writes" : "reads");
  error.attachNote(first.op->getLoc()) << "that call is here";
  return error;
}

LogicalResult verifyInFlight(Block *block) {
  llvm::SmallMapVector<Operation *, SmallVector<Access>, 8> inFlight;
  for (Operation &op : *block) {
    if (auto wait = dyn_cast<nccl::WaitOp>(op)) {
      inFlight.erase(wait.getRequest().getDefiningOp());
      continue;
    }
    bool starts = nccl::isLaunch(&op) && op.getNumResults() == 1;
    if (!starts && inFlight.empty())
      continue;
    SmallVector<Access> accesses = getAccesses(&op);
    for (auto &[launch, held] : inFlight)
      if (failed(verifyApart(held, accesses, "a call in flight")))
        return failure();
    if (starts)
      inFlight[&op] = std::move(accesses);
  }
  return success();
}

LogicalResult verifyGroup(nccl::GroupOp group) {
  SmallVector<Access> earlier;
  WalkResult walk = group.walk([&](nccl::Call call) -> WalkResult {
    SmallVector<Access> accesses = getAccesses(call);
    LogicalResult apart =
        verifyApart(earlier, accesses, "another call of its group");
    earlier.append(accesses);
    return apart;
  });
  return failure(walk.wasInterrupted());
}

/// Whether this rank's own block is where a run-time offset points cannot be
/// known here. A constant offset cannot be every rank's own block.
LogicalResult verifyOverlap(nccl::Call call) {
  if (!call.findSend() || !call.findRecv())
    return success();
  BufferRange send = BufferRange::of(call.findSend()->get());
  BufferRange recv = BufferRange::of(call.findRecv()->get());
  if (!send.mayOverlap(recv))
    return success();
  if (isa<nccl::AllToAllOp>(call))
    return call.emitOpError() << "expected buffers that lie apart, since it "
                                 "has no in-place form, but they overlap";
  if (!send.exact || !recv.exact || send.isSame(recv))
    return success();
  return call.emitOpError()
         << "expected buffers that lie apart or in NCCL's in-place form, but "
         << "got bytes " << send.begin << " to " << send.end << " and "
         << recv.begin << " to " << recv.end << " of one buffer";
}

LogicalResult verifyWrites(func::FuncOp function) {
  if (!function->hasAttr(poolBytesAttrName))
    return success();
  OperandRange returned = function.front().getTerminator()->getOperands();
  DenseSet<Value> writable(returned.begin(), returned.end());
  for (const Access &access : getAccesses(function)) {
    auto argument = dyn_cast<BlockArgument>(access.range.root);
    if (access.writes && argument && argument.getOwner() == &function.front() &&
        !writable.contains(argument) &&
        !function.getArgAttr(argument.getArgNumber(), poolAttrName))
      return access.op->emitOpError()
             << "expected to write a result or the pool, but it writes "
             << "argument " << argument.getArgNumber()
             << ", which is not returned";
  }
  return success();
}

struct VerifyBuffersPass final
    : impl::VerifyBuffersPassBase<VerifyBuffersPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isExternal())
      return;
    auto allPass = [&](auto verify) {
      using Subject =
          typename llvm::function_traits<decltype(verify)>::template arg_t<0>;
      return !function
                  .walk([&](Subject subject) -> WalkResult {
                    return verify(subject);
                  })
                  .wasInterrupted();
    };
    if (!allPass(verifyOverlap) || !allPass(verifyGroup) ||
        !allPass(verifyInFlight) || failed(verifyWrites(function)))
      signalPassFailure();
    markAllAnalysesPreserved();
  }
};

} // namespace
} // namespace mlir::shoal
