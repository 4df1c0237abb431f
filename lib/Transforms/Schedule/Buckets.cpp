#include "Buckets.h"
#include "shoal/Analysis/BufferRange.h"
#include "shoal/Dialect/Shoal/BufferBuilder.h"
#include "shoal/Dialect/Shoal/Pinned.h"

#include <map>
#include <numeric>

namespace mlir::shoal {

static BufferRange getRange(OpOperand *buffer) {
  return BufferRange::of(buffer->get());
}

static nccl::Call getCall(const Launch *launch) {
  return cast<nccl::Call>(launch->op);
}

static bool isPackable(Operation *op) {
  auto call = dyn_cast<nccl::Call>(op);
  return call && call.findSend() && call.findRecv() &&
         llvm::all_of(call.getBuffers(), [](OpOperand *buffer) {
           return getMemRefType(buffer->get()).getRank() == 1;
         });
}

static bool isInPlace(nccl::Call call) {
  return getRange(call.findSend()).isSame(getRange(call.findRecv()));
}

/// The temporary that a call with no blocks fills, if it is of the same block.
static Value findPart(nccl::Call call) {
  Value part = getFilledTemporary(call.findRecv()->get());
  return part && !call.movesBlocks() &&
                 part.getParentBlock() == call->getBlock()
             ? part
             : nullptr;
}

SmallVector<CallShape, 1> Launch::getShapes(Operation *op,
                                            SymbolTableCollection &symbols) {
  SmallVector<CallShape, 1> shapes;
  op->walk(
      [&](nccl::Call call) { shapes.push_back(CallShape::of(call, symbols)); });
  return shapes;
}

Launch Launch::of(Operation *op, const CostModel &costs,
                  SymbolTableCollection &symbols) {
  Launch launch;
  launch.op = op;
  launch.shapes = getShapes(op, symbols);
  for (const CallShape &shape : launch.shapes)
    launch.bytes = std::max(launch.bytes, shape.bytes);
  if (!isPackable(op)) {
    launch.copyUs = HUGE_VAL;
    return launch;
  }
  auto call = cast<nccl::Call>(op);
  launch.ranks = nccl::getRanks(call, symbols);
  launch.part = findPart(call);
  for (OpOperand *buffer : call.getBuffers())
    if (!launch.part || (buffer == call.findSend() && !isInPlace(call)))
      launch.copyUs += costs.getCopyUs(getBytes(getMemRefType(buffer->get())));
  return launch;
}

std::optional<Launch::Family> Launch::findFamily() const {
  std::optional<Family> family;
  op->walk([&](nccl::Call call) {
    std::optional<nccl::Kind> kind = call.findKind();
    bool isLoneTransfer = call == op && isa<nccl::SendOp, nccl::RecvOp>(op);
    if (!isPinned(call) && !isLoneTransfer)
      family = {op->getName(), call.getCommunicatorAttr(),
                call.getElementType(), kind ? static_cast<int>(*kind) : -1,
                call == op ? call.findPeer() : nullptr};
  });
  return family;
}

BucketCosts::BucketCosts(ArrayRef<const Launch *> members,
                         const CostModel &costs) {
  SmallVector<CallShape> shapes;
  for (const Launch *member : members) {
    shapes.append(member->shapes);
    bytes += member->bytes;
    packedUs += member->copyUs;
    // Calls with blocks need one bucket for each direction.
    bool hasBlocks = llvm::is_contained(
        {CallKind::ReduceScatter, CallKind::AllGather, CallKind::AllToAll},
        shapes.back().kind);
    copiedBytes += member->part ? 0 : member->bytes * (hasBlocks ? 2 : 1);
  }
  groupedUs = costs.getGroupUs(shapes);
  packedUs += costs.getCallUs({shapes[0].kind, bytes, shapes[0].group});
}

/// Builds before the last member, at the locations of all.
static BufferBuilder getBuilder(ArrayRef<const Launch *> members) {
  Operation *last = members.back()->op;
  auto locations = llvm::map_to_vector(
      members, [](const Launch *member) { return member->op->getLoc(); });
  return {FusedLoc::get(last->getContext(), locations), last};
}

Operation *groupCalls(ArrayRef<const Launch *> members) {
  BufferBuilder builder = getBuilder(members);
  auto group = nccl::GroupOp::create(builder, Type());
  Block *body = builder.createBlock(&group.getRegion());
  for (const Launch *member : members) {
    if (auto inner = dyn_cast<nccl::GroupOp>(member->op)) {
      body->getOperations().splice(body->end(),
                                   inner.getBody()->getOperations());
      inner.erase();
    } else {
      member->op->moveBefore(body, body->end());
    }
  }
  return group;
}

static int64_t countElements(ArrayRef<const Launch *> members) {
  int64_t count = 0;
  for (const Launch *member : members)
    count += getCall(member).getCount();
  return count;
}

/// Builds a call like the members', on other buffers.
static Operation *buildCall(BufferBuilder &builder,
                            ArrayRef<const Launch *> members, Value send,
                            Value recv) {
  auto call = cast<nccl::Call>(builder.clone(*members.front()->op));
  call->setLoc(builder.getLoc());
  call.findSend()->set(send);
  call.findRecv()->set(recv);
  call.setCount(countElements(members));
  return call;
}

Operation *joinNeighbours(ArrayRef<const Launch *> members) {
  if (!llvm::all_of(members, [](const Launch *member) {
        return isPackable(member->op) && !getCall(member).movesBlocks();
      }))
    return nullptr;
  auto sorted = llvm::to_vector(members);
  llvm::sort(sorted, [](const Launch *a, const Launch *b) {
    return getRange(getCall(a).findRecv()).begin <
           getRange(getCall(b).findRecv()).begin;
  });
  SmallVector<BufferRange, 2> wholes;
  for (const Launch *member : sorted)
    for (auto [side, buffer] : llvm::enumerate(getCall(member).getBuffers())) {
      BufferRange range = getRange(buffer);
      if (!range.exact)
        return nullptr;
      if (side == wholes.size())
        wholes.push_back(range);
      else if (wholes[side].root == range.root &&
               wholes[side].end == range.begin)
        wholes[side].end = range.end;
      else
        return nullptr;
    }

  BufferBuilder builder = getBuilder(members);
  auto type = MemRefType::get({countElements(members)},
                              getCall(members.front()).getElementType());
  auto buffers = llvm::map_to_vector(wholes, [&](const BufferRange &whole) {
    return builder.view(whole.root, type, builder.index(whole.begin));
  });
  Operation *call = buildCall(builder, members, buffers[0], buffers[1]);
  for (const Launch *member : members)
    member->op->erase();
  return call;
}

Operation *packCalls(ArrayRef<const Launch *> members) {
  BufferBuilder builder = getBuilder(members);
  nccl::Call first = getCall(members.front());
  Type element = first.getElementType();
  int64_t total = countElements(members);
  auto allocate = [&](OpOperand *buffer) {
    int64_t blocks = first.hasBlocks(*buffer) ? members.front()->ranks : 1;
    return builder.allocate(MemRefType::get({blocks * total}, element));
  };
  Value send = allocate(first.findSend());
  Value recv = first.movesBlocks() ? allocate(first.findRecv()) : send;
  Operation *packed = buildCall(builder, members, send, recv);

  // Odd sizes go last, which keeps the others aligned with no padding to send.
  std::multimap<int64_t, const Launch *, std::greater<>> sorted;
  for (const Launch *member : members)
    sorted.emplace(std::gcd(member->bytes, 256), member);
  int64_t offset = 0;
  for (const Launch *member : llvm::make_second_range(sorted)) {
    nccl::Call call = getCall(member);
    builder.setLoc(call.getLoc());
    // Block i of a member lies in block i of the bucket.
    auto getViews = [&](OpOperand *buffer, Value bucket) {
      int64_t blocks = call.hasBlocks(*buffer) ? member->ranks : 1;
      MemRefType type =
          getBufferType({blocks, call.getCount()}, element, {total, 1});
      return std::pair(builder.viewAs(buffer->get(), type),
                       builder.view(bucket, type, builder.index(offset)));
    };
    Value part = findPart(call);
    if (!part || !isInPlace(call)) {
      builder.setInsertionPoint(packed);
      auto [own, inBucket] = getViews(call.findSend(), send);
      builder.copy(own, inBucket);
    }
    if (part) {
      placeInside(part, recv, offset);
    } else {
      builder.setInsertionPointAfter(packed);
      auto [own, inBucket] = getViews(call.findRecv(), recv);
      builder.copy(inBucket, own);
    }
    offset += call.getCount() * getElementBytes(element);
  }
  for (const Launch *member : members)
    member->op->erase();
  return packed;
}

} // namespace mlir::shoal
