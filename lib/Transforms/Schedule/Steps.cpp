#include "Steps.h"
#include "LiveBytes.h"
#include "Reorder.h"
#include "shoal/Dialect/Nccl/Nccl.h"
#include "shoal/Runtime/Image.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

#include <map>

namespace mlir::shoal {

bool hasOutsideEffects(Operation *op) {
  if (isa<linalg::LinalgOp>(op))
    return false;
  auto effects = getEffectsRecursively(op);
  return !effects || llvm::any_of(*effects, [](const auto &effect) {
    return isa<MemoryEffects::Write>(effect.getEffect()) &&
           !effect.getValue() &&
           !isa<nccl::OrderResource>(effect.getResource());
  });
}

bool mayNotEnd(Operation *op) {
  WalkResult walk = op->walk([](LoopLikeOpInterface loop) {
    return loop.getStaticTripCount() ? WalkResult::advance()
                                     : WalkResult::interrupt();
  });
  return walk.wasInterrupted();
}

bool isBlockingLaunch(Operation *op) {
  return nccl::isLaunch(op) && op->getNumResults() == 0;
}

/// An op that says nothing of its effects, like a barrier, counts as writing
/// all of its buffers.
static SmallVector<Access> getAssumedAccesses(Operation *op) {
  SmallVector<Access> accesses = getAccesses(op);
  op->walk([&](Operation *inner) {
    if (isa<BarrierOp, CallOpInterface>(inner))
      for (Value operand : inner->getOperands())
        if (isa<MemRefType>(operand.getType()))
          accesses.push_back({inner, BufferRange::of(operand), true});
  });
  return accesses;
}

static bool fillsOutputOf(const Step &step, Operation *op) {
  auto fill = dyn_cast<linalg::GenericOp>(step.op);
  auto kernel = dyn_cast<linalg::GenericOp>(op);
  return fill && kernel && !step.fill && fill->getNumOperands() == 1 &&
         kernel.getNumReductionLoops() > 0 &&
         llvm::is_contained(kernel.getOutputs(), fill->getOperand(0));
}

/// Each op is looked at once, however deep it lies: an op that holds blocks
/// takes over what their steps do to memory from outside.
static void addWork(Step &step, Operation *op) {
  SmallVector<Block *> blocks = getHostBlocks(op);
  if (blocks.empty() || !op->hasTrait<OpTrait::HasRecursiveMemoryEffects>())
    return step.accesses.append(getAssumedAccesses(op));
  for (Block *block : blocks) {
    Steps inner(*block);
    step.innerBytes = std::max(step.innerBytes, LiveBytes(inner).getPeak());
    for (const Step &own : inner.steps)
      for (const Access &access : own.accesses)
        if (!inner.findTemporary(access.range.root))
          step.accesses.push_back(access);
  }
}

Steps::Steps(Block &block, bool joinFills) {
  DenseMap<Operation *, SmallVector<int, 1>> inputsOf;
  for (Operation &op : block.without_terminator()) {
    if (isa<memref::AllocOp>(op))
      continue;
    SmallVector<int, 1> inputs = inputsOf.lookup(&op);
    if (inputs.empty() && isMemoryEffectFree(&op))
      continue;
    if (joinFills && !steps.empty() && fillsOutputOf(steps.back(), &op))
      steps.back().fill = std::exchange(steps.back().op, &op);
    else
      steps.emplace_back().op = &op;
    Step &step = steps.back();
    for (Operation *user : op.getUsers())
      inputsOf[block.findAncestorOpInBlock(*user)].push_back(size() - 1);
    step.inputs.append(inputs);
    addWork(step, &op);
  }

  for (auto [index, step] : llvm::enumerate(steps))
    for (const Access &access : step.accesses) {
      auto alloc = access.range.root.getDefiningOp<memref::AllocOp>();
      if (!alloc || alloc->getBlock() != &block)
        continue;
      auto [entry, isNew] = temporaryOf.try_emplace(alloc, temporaries.size());
      if (isNew)
        temporaries.push_back({int64_t(llvm::alignTo(getBytes(alloc.getType()),
                                                     runtime::bufferAlignment)),
                               {}});
      SmallVector<int> &users = temporaries[entry->second].users;
      if (isNew || users.back() != int(index)) {
        users.push_back(index);
        step.temporaries.push_back(entry->second);
      }
    }
}

const Temporary *Steps::findTemporary(Value buffer) const {
  auto found = temporaryOf.find(buffer);
  return found == temporaryOf.end() ? nullptr : &temporaries[found->second];
}

namespace {
/// Who has last touched each stretch of one buffer.
class History {
public:
  void record(int step, const Access &access, SmallVector<int> &conflicts) {
    if (access.range.begin >= access.range.end)
      return;
    auto first = split(access.range.begin), last = split(access.range.end);
    for (auto &[begin, stretch] : llvm::make_range(first, last)) {
      if (stretch.writer)
        conflicts.push_back(*stretch.writer);
      if (access.writes)
        conflicts.append(stretch.readers);
      else
        stretch.readers.push_back(step);
    }
    if (access.writes) {
      first->second = {step, {}};
      stretches.erase(std::next(first), last);
    }
  }

private:
  struct Stretch {
    std::optional<int> writer;
    SmallVector<int, 2> readers;
  };
  using Stretches = std::map<int64_t, Stretch>;

  Stretches::iterator split(int64_t at) {
    auto holder = std::prev(stretches.upper_bound(at));
    return stretches.try_emplace(at, holder->second).first;
  }

  /// By first byte.
  Stretches stretches = {{INT64_MIN, {}}};
};
} // namespace

std::vector<SmallVector<int>> Steps::findDependences() const {
  std::vector<SmallVector<int>> all;
  DenseMap<Value, History> histories;
  std::optional<int> lastEffect;
  for (int index : llvm::seq(size())) {
    const Step &step = steps[index];
    SmallVector<int> &earlier =
        all.emplace_back(step.inputs.begin(), step.inputs.end());
    for (const Access &access : step.accesses)
      histories[access.range.root].record(index, access, earlier);
    bool hasEffects = hasOutsideEffects(step.op);
    if (lastEffect && (hasEffects || mayNotEnd(step.op)))
      earlier.push_back(*lastEffect);
    if (hasEffects)
      lastEffect = index;
    llvm::erase(earlier, index);
    llvm::sort(earlier);
    earlier.erase(llvm::unique(earlier), earlier.end());
  }
  return all;
}

} // namespace mlir::shoal
