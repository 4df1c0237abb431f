/// \file
/// Upstream's inliner is an optimization, which may decline and says nothing of
/// recursion. Here every call must go, or be explained.

#include "Transforms/Utils/Inlining.h"

#include "shoal/Dialect/Shoal/GradOps.h"
#include "shoal/Transforms/Check/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_INLINEPASS
#include "shoal/Transforms/Check/Passes.h.inc"
namespace {

void invoke(func::CallOp call, func::FuncOp callee) {
  auto symbol = callee->getAttrOfType<StringAttr>(symbolAttrName);
  OpBuilder builder(call);
  call->replaceAllUsesWith(
      InvokeOp::create(builder, call.getLoc(), call.getResultTypes(),
                       symbol ? symbol : callee.getSymNameAttr(),
                       call.getOperands(), ValueRange()));
  call.erase();
}

void inlineCalls(func::FuncOp function, const SymbolTable &symbols) {
  SmallVector<func::CallOp> calls;
  function.walk([&](func::CallOp call) { calls.push_back(call); });
  while (!calls.empty()) {
    func::CallOp call = calls.pop_back_val();
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    if (callee.isExternal()) {
      invoke(call, callee);
      continue;
    }
    OpBuilder builder(call);
    Operation *before = call->getPrevNode();
    call.replaceAllUsesWith(
        inlineBody(builder, callee, call.getOperands(), call.getLoc()));
    for (Operation *copy = before ? before->getNextNode()
                                  : &call->getBlock()->front();
         copy != call; copy = copy->getNextNode())
      copy->walk([&](func::CallOp inner) { calls.push_back(inner); });
    call.erase();
  }
}

struct InlinePass final : impl::InlinePassBase<InlinePass> {
  using Base::Base;
  void runOnOperation() override {
    ModuleOp module = getOperation();
    SymbolTable symbols(module);
    auto function = symbols.lookup<func::FuncOp>(entry);
    if (!function || function.isExternal()) {
      reportMissingEntry();
      return signalPassFailure();
    }
    if (failed(checkInlinable(function, symbols)))
      return signalPassFailure();

    // The callees of the gradient ops stay, for shoal-grad to inline.
    SetVector<func::FuncOp> kept;
    kept.insert(function);
    for (size_t next = 0; next < kept.size(); ++next) {
      func::FuncOp caller = kept[next];
      inlineCalls(caller, symbols);
      for (auto [user, callee] : findFunctionUses(caller, symbols)) {
        if (callee != getCallee(user, symbols)) {
          user->emitOpError() << "expected only calls to name a function";
          return signalPassFailure();
        }
        kept.insert(callee);
      }
    }
    function.setPublic();
    for (auto other : llvm::make_early_inc_range(module.getOps<func::FuncOp>()))
      if (!kept.contains(other))
        other.erase();
  }

  void reportMissingEntry() {
    SmallVector<std::string> names;
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (!function.isExternal())
        names.push_back(("@" + function.getName()).str());
    emitError(getOperation().getLoc())
        << "expected a function @" << entry << " with a body, but got "
        << (names.empty() ? "none"
                          : llvm::join(names, ", ") +
                                "; the option 'entry' chooses another");
  }
};

} // namespace
} // namespace mlir::shoal
