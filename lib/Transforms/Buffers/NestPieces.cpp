#include "shoal/Analysis/BufferRange.h"
#include "shoal/Dialect/Nccl/Nccl.h"
#include "shoal/Dialect/Shoal/BufferBuilder.h"
#include "shoal/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_NESTPIECESPASS
#include "shoal/Transforms/Passes.h.inc"
namespace {

/// The nearest op that does any work, before or after `op`.
Operation *getNeighbour(Operation *op, bool before) {
  do
    op = before ? op->getPrevNode() : op->getNextNode();
  while (op && (isa<memref::AllocOp>(op) || isMemoryEffectFree(op)));
  return op;
}

/// Whether nothing reads the temporary `buffer` after `call`.
bool diesAt(Value buffer, Operation *call) {
  Block *block = call->getBlock();
  return buffer.getDefiningOp<memref::AllocOp>() &&
         buffer.getParentBlock() == block &&
         llvm::none_of(getUsesThroughViews(buffer), [&](OpOperand *use) {
           return call->isBeforeInBlock(
               block->findAncestorOpInBlock(*use->getOwner()));
         });
}

/// The bytes of the temporaries that `kernel` uses beside `piece`, or nothing
/// if it touches `whole`.
std::optional<int64_t> getOtherTemporaries(Operation *kernel, Value piece,
                                           Value whole) {
  int64_t bytes = 0;
  for (const Access &access : getAccesses(kernel)) {
    Value root = access.range.root;
    if (root == whole)
      return std::nullopt;
    if (root != piece && root.getDefiningOp<memref::AllocOp>())
      bytes += getBytes(getMemRefType(root));
  }
  return bytes;
}

void nest(nccl::Call call, SymbolTableCollection &symbols) {
  bool gathers = isa<nccl::AllGatherOp>(call);
  Value small = (gathers ? call.findSend() : call.findRecv())->get();
  Value large = (gathers ? call.findRecv() : call.findSend())->get();
  BufferRange piece = BufferRange::of(small), whole = BufferRange::of(large);
  auto alloc = piece.root.getDefiningOp<memref::AllocOp>();
  Operation *kernel = getNeighbour(call, /*before=*/gathers);
  if (call.getRequest() || !alloc || alloc->getBlock() != call->getBlock() ||
      !piece.isSame(BufferRange::of(alloc)) || !whole.exact ||
      getMemRefType(large).getRank() != 1 ||
      !isa_and_present<linalg::LinalgOp>(kernel) ||
      !llvm::all_of(getUsesThroughViews(alloc), [&](OpOperand *use) {
        return use->getOwner() == call || use->getOwner() == kernel;
      }))
    return;
  if (!gathers && !diesAt(whole.root, call))
    return;

  // The whole now lives during the kernel too, which must not raise the peak.
  Operation *wholeAlloc = whole.root.getDefiningOp<memref::AllocOp>();
  std::optional<int64_t> others =
      getOtherTemporaries(kernel, piece.root, whole.root);
  if (!others || (wholeAlloc && *others > piece.end))
    return;

  if (wholeAlloc && wholeAlloc->getBlock() == alloc->getBlock() &&
      alloc->isBeforeInBlock(wholeAlloc))
    wholeAlloc->moveBefore(alloc);
  BufferBuilder builder(call.getLoc(), alloc);
  Value rank = RankOp::create(builder, nccl::getGroup(call, symbols));
  Value offset = builder.createOrFold<arith::AddIOp>(
      builder.scale(rank, piece.end), builder.index(whole.begin));
  alloc.replaceAllUsesWith(builder.view(whole.root, alloc.getType(), offset));
  alloc.erase();
}

struct NestPiecesPass final : impl::NestPiecesPassBase<NestPiecesPass> {
  void runOnOperation() override {
    SymbolTableCollection symbols;
    getOperation().walk([&](nccl::Call call) {
      if (isa<nccl::AllGatherOp, nccl::ReduceScatterOp>(call))
        nest(call, symbols);
    });
  }
};

} // namespace
} // namespace mlir::shoal
