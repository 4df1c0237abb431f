/// \file
/// Upstream's inliner is an optimization, which may decline and says nothing of
/// recursion. Here every call must go, or be explained.

#include "InlineBody.h"

#include "shoal/Dialect/Shoal/GradOps.h"
#include "shoal/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_INLINEPASS
#include "shoal/Transforms/Passes.h.inc"
namespace {

constexpr int64_t maxOps = 2'000'000;

FlatSymbolRefAttr getCalleeName(Operation *op) {
  return isa<func::CallOp, GradOp, RecomputeOp, CustomGradOp>(op)
             ? op->getAttrOfType<FlatSymbolRefAttr>("callee")
             : nullptr;
}

/// Checks that a function can be inlined, before any of the work is done.
class Measurer {
public:
  explicit Measurer(const SymbolTable &symbols) : symbols(symbols) {}

  /// How large and how deeply nested an op is, once its calls are inlined.
  struct Extent {
    int64_t ops = 1;
    int depth = 0;
  };

  /// `level` is the number of regions and calls around `op`.
  std::optional<Extent> measure(Operation *op, int level) {
    Extent extent;
    if (level <= maxNesting) {
      std::optional<Extent> inside = getCalleeName(op)
                                         ? measureCallee(op, level)
                                         : measureRegions(op, level);
      if (!inside)
        return std::nullopt;
      extent = *inside;
    }
    if (level + extent.depth > maxNesting) {
      op->emitError() << "expected regions and calls nested at most "
                      << maxNesting << " deep, but got more";
      return std::nullopt;
    }
    return extent;
  }

private:
  std::optional<Extent> measureRegions(Operation *op, int level) {
    Extent extent;
    for (Region &region : op->getRegions()) {
      if (!region.empty() && !region.hasOneBlock()) {
        op->emitError() << "expected one block, with scf for control flow, but "
                        << "got " << region.getBlocks().size() << " blocks";
        return std::nullopt;
      }
      for (Operation &child : region.getOps()) {
        std::optional<Extent> part = measure(&child, level + 1);
        if (!part)
          return std::nullopt;
        extent.ops += part->ops;
        extent.depth = std::max(extent.depth, part->depth + 1);
        if (extent.ops > maxOps) {
          child.emitError() << "expected at most " << maxOps
                            << " ops once calls are inlined, but got more";
          return std::nullopt;
        }
      }
    }
    return extent;
  }

  std::optional<Extent> measureCallee(Operation *call, int level) {
    func::FuncOp callee = getCallee(call, symbols);
    if (!callee) {
      call->emitError()
          << "expected a function of the outermost module, but got "
          << getCalleeName(call);
      return std::nullopt;
    }
    auto [known, isNew] = callees.try_emplace(callee);
    if (isNew) {
      std::optional<Extent> extent = measureRegions(callee, level);
      return callees[callee] = extent;
    }
    if (!known->second)
      call->emitError() << "expected no recursion, but " << getCalleeName(call)
                        << " is called while it runs; use scf.for or scf.while";
    return known->second;
  }

  const SymbolTable &symbols;
  /// Holds no extent while the function is being measured.
  DenseMap<Operation *, std::optional<Extent>> callees;
};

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
      caller.walk([&](Operation *op) {
        if (func::FuncOp callee = getCallee(op, symbols))
          kept.insert(callee);
      });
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

func::FuncOp getCallee(Operation *op, const SymbolTable &symbols) {
  FlatSymbolRefAttr name = getCalleeName(op);
  return name ? symbols.lookup<func::FuncOp>(name.getAttr()) : nullptr;
}

LogicalResult checkInlinable(func::FuncOp function,
                             const SymbolTable &symbols) {
  return success(Measurer(symbols).measure(function, 0).has_value());
}

SmallVector<Value> inlineBody(OpBuilder &builder, func::FuncOp callee,
                              ValueRange arguments, Location site) {
  Block &body = callee.front();
  IRMapping mapping;
  mapping.map(body.getArguments(), arguments);
  for (Operation &op : body.without_terminator())
    builder.clone(op, mapping)->walk([&](Operation *copy) {
      copy->setLoc(CallSiteLoc::get(copy->getLoc(), site));
    });
  return llvm::map_to_vector(body.getTerminator()->getOperands(),
                             [&](Value x) { return mapping.lookup(x); });
}

} // namespace mlir::shoal
