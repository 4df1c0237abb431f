#include "shoal/Analysis/BufferRange.h"
#include "shoal/Dialect/Nccl/Nccl.h"
#include "shoal/Dialect/Shoal/BufferBuilder.h"
#include "shoal/Transforms/Buffers/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_NESTPIECESPASS
#include "shoal/Transforms/Buffers/Passes.h.inc"
namespace {

/// The ops that work while `piece` is live, other than `call`, which must be
/// its first or last user. Returns nothing if they are many, or hold further
/// ops.
std::optional<SmallVector<Operation *>> getSpan(Value piece, Operation *call,
                                                bool endsAtCall) {
  constexpr size_t longest = 8;
  SmallPtrSet<Operation *, 4> users;
  for (OpOperand *use : getUsesThroughViews(piece))
    users.insert(use->getOwner());
  users.erase(call);

  SmallVector<Operation *> span;
  for (Operation *op = call; !users.empty();) {
    op = endsAtCall ? op->getPrevNode() : op->getNextNode();
    if (!op || isa<RegionBranchOpInterface>(op) || span.size() == longest)
      return std::nullopt;
    users.erase(op);
    if (!isa<memref::AllocOp>(op) && !isMemoryEffectFree(op))
      span.push_back(op);
  }
  return span;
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

/// Whether `whole` can be live all through `span`. If it is a temporary, that
/// must cost no more than the piece's own buffer did during the call.
bool fitsBeside(ArrayRef<Operation *> span, Value piece, Value whole) {
  SmallPtrSet<Value, 4> others;
  for (Operation *op : span)
    for (const Access &access : getAccesses(op))
      others.insert(access.range.root);
  if (others.contains(whole))
    return false;
  int64_t bytes = 0;
  for (Value other : others)
    if (other != piece && other.getDefiningOp<memref::AllocOp>())
      bytes += getBytes(getMemRefType(other));
  return !whole.getDefiningOp<memref::AllocOp>() ||
         bytes <= getBytes(getMemRefType(piece));
}

void nest(nccl::Call call, SymbolTableCollection &symbols) {
  bool gathers = isa<nccl::AllGatherOp>(call);
  Value small = (gathers ? call.findSend() : call.findRecv())->get();
  Value large = (gathers ? call.findRecv() : call.findSend())->get();
  BufferRange piece = BufferRange::of(small), whole = BufferRange::of(large);
  auto alloc = piece.root.getDefiningOp<memref::AllocOp>();
  if (call.getRequest() || !alloc || alloc->getBlock() != call->getBlock() ||
      !piece.isSame(BufferRange::of(alloc)) || !whole.exact ||
      getMemRefType(large).getRank() != 1)
    return;
  auto span = getSpan(alloc, call, /*endsAtCall=*/gathers);
  if (!span || !fitsBeside(*span, piece.root, whole.root) ||
      (!gathers && !diesAt(whole.root, call)))
    return;

  Operation *wholeAlloc = whole.root.getDefiningOp<memref::AllocOp>();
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
    // A piece between the two goes to the gather, whose buffer is needed later.
    getOperation().walk([&](nccl::AllGatherOp call) { nest(call, symbols); });
    getOperation().walk(
        [&](nccl::ReduceScatterOp call) { nest(call, symbols); });
  }
};

} // namespace
} // namespace mlir::shoal
