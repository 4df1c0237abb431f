#include "MemoryLimit.h"
#include "shoal/Analysis/CostModel.h"
#include "shoal/Analysis/MemoryHolders.h"
#include "shoal/Transforms/Schedule/Passes.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Pass/Pass.h"

namespace mlir::shoal {
namespace {

/// A small program may take this much for buckets, if they are worth a lot.
constexpr int64_t spareBytes = 256 << 10;

/// All that a replica holds beside the pool.
int64_t getFixedBytes(ModuleOp module, func::FuncOp entry) {
  int64_t bytes = 0;
  for (Type type : entry.getArgumentTypes())
    bytes += getBytes(cast<ShapedType>(type));
  for (auto constant : module.getOps<memref::GlobalOp>())
    bytes += getBytes(constant.getType());
  return bytes;
}

int64_t getBytesAttr(Operation *function, StringRef name) {
  return function->getAttrOfType<IntegerAttr>(name).getInt();
}

/// Puts `other` in the place of `function`, and returns that.
OwningOpRef<func::FuncOp> exchange(func::FuncOp &function, func::FuncOp other) {
  OpBuilder(function).insert(other);
  function->remove();
  return std::exchange(function, other);
}

class FitMemoryPass final
    : public PassWrapper<FitMemoryPass, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(FitMemoryPass)

  using AddPasses = std::function<void(OpPassManager &, const Allowance &)>;

  FitMemoryPass(int64_t limit, AddPasses addPasses)
      : limit(limit), addPasses(std::move(addPasses)) {}

  StringRef getName() const override { return "FitMemoryPass"; }

  void getDependentDialects(DialectRegistry &registry) const override {
    getPasses({.movesCalls = true}).getDependentDialects(registry);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    func::FuncOp entry = *module.getOps<func::FuncOp>().begin();
    int64_t fixed = getFixedBytes(module, entry), live = getLiveBytes(entry);
    int64_t most = limit ? limit - fixed : live + (fixed + live) / 10;
    if (std::optional<int64_t> memory = CostModel::of(module).getMemoryBytes();
        memory && !limit && fixed + live <= *memory)
      most = std::min(most, *memory - fixed);

    // The pool has gaps, so even the first attempt leaves some of the room. The
    // last two do not depend on the limit, so what they need is one that works.
    SmallVector<Allowance> attempts;
    if (int64_t room = most - live; room > 0)
      attempts = {{true, live + room / 4 * 3, limit ? 0 : spareBytes},
                  {true, live + room / 4}};
    attempts.append({{true, live}, {}});

    OwningOpRef<func::FuncOp> original = entry.clone(), smallest;
    int64_t least = INT64_MAX;
    Remarks ofSmallest;
    for (const Allowance &attempt : attempts) {
      Remarks remarks;
      if (failed(run(attempt, remarks)))
        return signalPassFailure();
      int64_t pool = getBytesAttr(entry, poolBytesAttrName);
      int64_t spared = std::clamp<int64_t>(
          getBytesAttr(entry, poolLowerBoundAttrName) - attempt.poolBytes, 0,
          attempt.spareBytes);
      if (pool - spared <= most)
        return emit(std::move(remarks));
      OwningOpRef<func::FuncOp> tried = exchange(entry, original->clone());
      if (pool < least && attempt.poolBytes <= live) {
        least = pool;
        smallest = std::move(tried);
        ofSmallest = std::move(remarks);
      }
    }
    exchange(entry, smallest.release());
    emit(std::move(ofSmallest));
  }

private:
  using Remarks = std::vector<Diagnostic>;

  /// Holds the remarks back, since they are untrue if the attempt is not kept.
  LogicalResult run(const Allowance &attempt, Remarks &remarks) {
    ScopedDiagnosticHandler hold(&getContext(), [&](Diagnostic &diagnostic) {
      if (diagnostic.getSeverity() != DiagnosticSeverity::Remark)
        return failure();
      remarks.push_back(std::move(diagnostic));
      return success();
    });
    OpPassManager passes = getPasses(attempt);
    return runPipeline(passes, getOperation());
  }

  void emit(Remarks remarks) {
    for (Diagnostic &remark : remarks)
      getContext().getDiagEngine().emit(std::move(remark));
  }

  OpPassManager getPasses(const Allowance &allowance) const {
    OpPassManager passes(ModuleOp::getOperationName());
    addPasses(passes, allowance);
    return passes;
  }

  int64_t limit;
  AddPasses addPasses;
};

} // namespace

std::unique_ptr<Pass> createFitMemoryPass(int64_t limit,
                                          FitMemoryPass::AddPasses addPasses) {
  return std::make_unique<FitMemoryPass>(limit, std::move(addPasses));
}

void reportOverLimit(func::FuncOp entry, int64_t peakBytes, int64_t limit) {
  InFlightDiagnostic error = emitError(entry.getLoc());
  error << "expected a replica to fit the memory limit of " << limit
        << " bytes, but it needs " << peakBytes
        << ", which is the least limit that can be met with these options";
  explainMemory(error, entry);
}

} // namespace mlir::shoal
