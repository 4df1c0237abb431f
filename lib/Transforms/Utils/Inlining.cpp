#include "Inlining.h"

#include "shoal/Dialect/Shoal/GradOps.h"

#include "mlir/IR/IRMapping.h"

namespace mlir::shoal {
namespace {

constexpr int64_t maxOps = 2'000'000;

FlatSymbolRefAttr getCalleeName(Operation *op) {
  return isa<func::CallOp, GradOp, RecomputeOp, CustomGradOp>(op)
             ? op->getAttrOfType<FlatSymbolRefAttr>("callee")
             : nullptr;
}

/// Checks that a function can be inlined, before any of the work is done.
class InlineChecker {
public:
  explicit InlineChecker(const SymbolTable &symbols) : symbols(symbols) {}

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

} // namespace

func::FuncOp getCallee(Operation *op, const SymbolTable &symbols) {
  FlatSymbolRefAttr name = getCalleeName(op);
  return name ? symbols.lookup<func::FuncOp>(name.getAttr()) : nullptr;
}

SmallVector<std::pair<Operation *, func::FuncOp>>
findFunctionUses(Operation *root, const SymbolTable &symbols) {
  SmallVector<std::pair<Operation *, func::FuncOp>> uses;
  root->walk([&](SymbolUserOpInterface user) {
    user->getAttrDictionary().walk([&](FlatSymbolRefAttr name) {
      if (auto function = symbols.lookup<func::FuncOp>(name.getAttr()))
        uses.emplace_back(user, function);
    });
  });
  return uses;
}

LogicalResult checkInlinable(func::FuncOp function,
                             const SymbolTable &symbols) {
  return success(InlineChecker(symbols).measure(function, 0).has_value());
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
