#include "shoal/Transforms/Compute/Passes.h"

#include "mlir/IR/Dominance.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_DEDUPLICATEPASS
#include "shoal/Transforms/Compute/Passes.h.inc"
namespace {

/// Gives each op with regions a hash of all that it computes, as an attribute.
/// A value counts by how it is made, so ops that are equal only once their
/// operands have been merged get the same hash too.
void hashRegions(Operation *root, StringAttr name) {
  DenseMap<Operation *, size_t> hashes;
  auto hashValue = [&](Value value) {
    if (auto result = dyn_cast<OpResult>(value))
      return llvm::hash_combine(hashes.lookup(result.getOwner()),
                                result.getResultNumber());
    return llvm::hash_value(cast<BlockArgument>(value).getArgNumber());
  };
  root->walk([&](Operation *op) {
    llvm::hash_code hash = OperationEquivalence::computeHash(
        op, hashValue, OperationEquivalence::ignoreHashValue,
        OperationEquivalence::IgnoreLocations);
    // Only what a block yields counts, since the rest may be merged or erased.
    for (Region &region : op->getRegions())
      for (Block &block : region)
        if (!block.empty())
          hash = llvm::hash_combine(hash, hashes.lookup(&block.back()));
    hashes[op] = hash;
    if (op->getNumRegions() > 0)
      op->setDiscardableAttr(name, Builder(op).getI64IntegerAttr(
                                       static_cast<int64_t>(hashes[op])));
  });
}

struct DeduplicatePass final : impl::DeduplicatePassBase<DeduplicatePass> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    StringAttr name = rewriter.getStringAttr("shoal.hash");
    hashRegions(getOperation(), name);
    eliminateCommonSubExpressions(rewriter, getAnalysis<DominanceInfo>(),
                                  getOperation());
    getOperation()->walk([&](Operation *op) {
      if (op->getNumRegions() > 0)
        op->removeDiscardableAttr(name);
    });
  }
};

} // namespace
} // namespace mlir::shoal
