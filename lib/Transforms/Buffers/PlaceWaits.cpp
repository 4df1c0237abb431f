#include "shoal/Analysis/BufferRange.h"
#include "shoal/Dialect/Nccl/Nccl.h"
#include "shoal/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_PLACEWAITSPASS
#include "shoal/Transforms/Passes.h.inc"
namespace {

/// More would hide nothing more, and the pass would take quadratic time.
constexpr size_t maxInFlight = 8;

struct InFlight {
  Operation *launch;
  SmallVector<Access> accesses;
  /// Whether any work has begun since the launch.
  bool overlaps = false;

  bool holdsTemporary() const {
    return llvm::any_of(accesses, [](const Access &access) {
      return access.range.root.getDefiningOp<memref::AllocOp>();
    });
  }

  /// A call that nothing overlaps stays blocking.
  void waitBefore(Operation *op) const {
    if (!overlaps)
      return;
    OpBuilder builder(launch);
    Operation *started = builder.insert(Operation::create(
        launch->getLoc(), launch->getName(),
        nccl::RequestType::get(launch->getContext()), launch->getOperands(),
        launch->getDiscardableAttrDictionary(), launch->getPropertiesStorage(),
        BlockRange(), launch->getNumRegions()));
    if (isa<nccl::GroupOp>(launch))
      started->getRegion(0).takeBody(launch->getRegion(0));
    launch->erase();
    builder.setInsertionPoint(op);
    nccl::WaitOp::create(builder, started->getLoc(), started->getResult(0));
  }
};

void placeWaits(Block &block) {
  SmallVector<InFlight> inFlight;
  for (Operation &op : block) {
    bool isBoundary = op.hasTrait<OpTrait::IsTerminator>() ||
                      isa<RegionBranchOpInterface, CallOpInterface>(op);
    if (!isBoundary && isMemoryEffectFree(&op))
      continue;
    bool allocates = isa<memref::AllocOp>(op);
    bool launches = nccl::isLaunch(&op) && op.getNumResults() == 0;
    SmallVector<Access> accesses;
    if (!isBoundary)
      accesses = getAccesses(&op);

    bool needsRoom = launches && inFlight.size() == maxInFlight;
    llvm::erase_if(inFlight, [&](InFlight &call) {
      if (!std::exchange(needsRoom, false) && !isBoundary &&
          !(allocates && call.holdsTemporary()) &&
          !findConflict(call.accesses, accesses)) {
        call.overlaps |= !allocates;
        return false;
      }
      call.waitBefore(&op);
      return true;
    });
    if (launches)
      inFlight.push_back({&op, std::move(accesses)});
  }
}

struct PlaceWaitsPass final : impl::PlaceWaitsPassBase<PlaceWaitsPass> {
  void runOnOperation() override {
    getOperation().walk([](Block *block) {
      if (block->mightHaveTerminator())
        placeWaits(*block);
    });
  }
};

} // namespace
} // namespace mlir::shoal
