#include "shoal/Analysis/TensorLifetimes.h"
#include "shoal/Dialect/Shoal/Shoal.h"
#include "shoal/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_ORDERPASS
#include "shoal/Transforms/Passes.h.inc"
namespace {

/// The one op that uses the results of `op`, if it is in the same block.
Operation *getOnlyUser(Operation *op) {
  if (op->use_empty() || !llvm::all_equal(op->getUsers()))
    return nullptr;
  Operation *user = *op->user_begin();
  return user->getBlock() == op->getBlock() ? user : nullptr;
}

bool feedsElementwiseKernel(Collective op) {
  Operation *user = getOnlyUser(op);
  while (user && isReshape(user))
    user = getOnlyUser(user);
  auto kernel = dyn_cast_if_present<linalg::GenericOp>(user);
  return kernel && kernel.getNumReductionLoops() == 0;
}

/// Whether delaying `op` would keep a temporary alive that is larger than the
/// one that it makes.
bool shrinksTemporary(Collective op) {
  return !isa<BlockArgument>(getOwner(op.getInput())) &&
         getBytes(op.getInput().getType()) > getBytes(op.getResult().getType());
}

/// Moves each op that `wanted` picks right before its only user. Going
/// backwards, a chain of them follows its end.
void sink(func::FuncOp function, function_ref<bool(Operation *)> wanted) {
  SmallVector<Operation *> ops;
  function.walk([&](Operation *op) {
    if (wanted(op))
      ops.push_back(op);
  });
  for (Operation *op : llvm::reverse(ops))
    if (Operation *user = getOnlyUser(op))
      op->moveBefore(user);
}

void delayStateUpdates(func::FuncOp function) {
  Block &body = function.front();
  TensorLifetimes lifetimes(function);
  for (BlockArgument state : body.getArguments()) {
    auto next = function.getArgAttrOfType<IntegerAttr>(state.getArgNumber(),
                                                       nextAttrName);
    if (!next)
      continue;
    Value value = body.getTerminator()->getOperand(next.getInt());
    auto update = getOwner(value).getDefiningOp<linalg::GenericOp>();
    Operation *lastRead = lifetimes.getLastUse(state, &body);
    if (!update || !lastRead || !update->isBeforeInBlock(lastRead))
      continue;
    if (llvm::all_of(update->getUsers(), [&](Operation *user) {
          return lastRead->isBeforeInBlock(body.findAncestorOpInBlock(*user));
        }))
      update->moveAfter(lastRead);
  }
}

struct OrderPass final : impl::OrderPassBase<OrderPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isExternal())
      return;
    sink(function, isReshape);
    delayStateUpdates(function);
    sink(function, [](Operation *op) {
      auto collective = dyn_cast<Collective>(op);
      return isReshape(op) ||
             (collective && feedsElementwiseKernel(collective) &&
              !shrinksTemporary(collective));
    });
  }
};

} // namespace
} // namespace mlir::shoal
