/// \file
/// The derivatives of counted loops and of branches. The cotangents of values
/// from outside leave the region unsummed, so they are summed once, and only
/// where all of their group takes part.

#include "Residuals.h"
#include "Rules.h"

namespace mlir::shoal {
namespace {

/// Clearing a window of a carried cotangent is left until its readers are done.
void sinkInsertions(Operation *yield) {
  for (Value value : yield->getOperands())
    if (auto insert = value.getDefiningOp<tensor::InsertSliceOp>();
        insert && insert->hasOneUse() &&
        insert->getBlock() == yield->getBlock())
      insert->moveBefore(yield);
}

LogicalResult differentiateLoop(scf::ForOp loop, Backward &backward) {
  TensorBuilder &builder = backward.builder;
  Sharing &sharing = backward.sharing;
  auto orZeros = [&](Value cotangent, Value value) {
    return cotangent ? cotangent : createZeros(builder, value.getType());
  };
  Region region;
  Block &body = region.emplaceBlock();
  body.addArgument(builder.getIndexType(), loop.getLoc());

  // What each result of the backward loop is a term of, and what it starts as.
  SmallVector<std::pair<Value, Partition>> targets;
  SmallVector<Value> starts, next;
  SmallVector<BlockArgument> carried;
  Partition together = sharing.equality.ofControl(loop);
  for (BlockArgument argument : loop.getRegionIterArgs()) {
    Value result = loop.getTiedLoopResult(argument);
    if (!backward.activity.isActive(argument) &&
        !backward.activity.isActive(result))
      continue;
    Partition whole =
        sharing.partitions.meet(backward.getEqual(argument), together);
    Terms terms = backward.takeAll(result);
    starts.push_back(
        orZeros(sharing.complete(builder, terms, whole), argument));
    targets.emplace_back(loop.getTiedLoopInit(argument)->get(), whole);
    carried.push_back(argument);
    body.addArgument(argument.getType(), loop.getLoc());
  }

  {
    Backward::Scope scope(backward, loop.getRegion(), body);
    for (auto [position, argument] : llvm::enumerate(carried))
      backward.add(loop.getTiedLoopYieldedValue(argument)->get(),
                   {body.getArgument(position + 1), targets[position].second});
    if (failed(backward.sweep(loop.getBody()->without_terminator())))
      return failure();
    builder.setLoc(loop.getLoc());
    for (BlockArgument argument : carried)
      next.push_back(orZeros(backward.takeComplete(argument).value, argument));
    for (auto [value, whole] : scope.totals)
      next.push_back(convertLike(builder, backward.take(value, whole),
                                 body.getArgument(next.size() + 1).getType()));
    llvm::append_range(targets, scope.totals);
    sinkInsertions(scf::YieldOp::create(builder, next));
  }
  for (auto [value, whole] : llvm::drop_begin(targets, carried.size())) {
    Value total = next[starts.size()], start = backward.take(value, whole);
    starts.push_back(
        convertLike(builder, orZeros(start, total), total.getType()));
  }

  Value tripCount = computeTripCount(builder, loop);
  auto reversed = scf::ForOp::create(builder, builder.index(0), tripCount,
                                     builder.index(1), starts);
  reversed.getRegion().takeBody(region);
  for (auto [target, result] : llvm::zip_equal(targets, reversed.getResults()))
    backward.add(target.first, {result, target.second});
  return provideResiduals(backward, loop, tripCount, body);
}

LogicalResult differentiateBranch(Operation *branch, Backward &backward) {
  TensorBuilder &builder = backward.builder;
  auto seeds = llvm::map_to_vector(
      branch->getResults(), [&](Value x) { return backward.takeComplete(x); });

  // Each result is one term of a value from outside, with what each arm gives.
  struct Output {
    Partition whole;
    SmallVector<Value> byArm;
  };
  llvm::MapVector<std::pair<Value, Attribute>, Output> outputs;
  std::vector<Region> regions(branch->getNumRegions());
  for (auto [arm, forward] : llvm::enumerate(branch->getRegions())) {
    Backward::Scope scope(backward, forward, regions[arm].emplaceBlock());
    for (auto [value, seed] :
         llvm::zip_equal(forward.front().getTerminator()->getOperands(), seeds))
      if (seed.value)
        backward.add(value, backward.sharing.narrow(builder, seed,
                                                    backward.getEqual(value)));
    if (failed(backward.sweep(forward.front().without_terminator())))
      return failure();
    for (Value value : llvm::make_first_range(scope.terms)) {
      for (Cotangent term : backward.takeAll(value)) {
        Output &output = outputs[{value, term.whole.getKey()}];
        output.whole = term.whole;
        output.byArm.resize(regions.size());
        output.byArm[arm] = term.value;
      }
    }
  }

  auto types = llvm::map_to_vector(
      outputs, [](auto &entry) { return entry.first.first.getType(); });
  Operation *reversed =
      createLike(builder, branch, branch->getOperands(), types);
  SmallVector<Block *> arms;
  for (auto [arm, region] : llvm::enumerate(reversed->getRegions())) {
    region.takeBody(regions[arm]);
    arms.push_back(&region.front());
    TensorBuilder inside(reversed);
    inside.setInsertionPointToEnd(arms.back());
    SmallVector<Value> yielded;
    for (auto &[key, output] : outputs)
      yielded.push_back(output.byArm[arm]
                            ? output.byArm[arm]
                            : createZeros(inside, key.first.getType()));
    scf::YieldOp::create(inside, yielded);
  }
  for (auto [entry, result] : llvm::zip_equal(outputs, reversed->getResults()))
    backward.add(entry.first.first, {result, entry.second.whole});
  provideResiduals(backward, branch, arms);
  return success();
}

} // namespace

void attachControlRules(MLIRContext *context) {
  attachRule<differentiateLoop, scf::ForOp>(context);
  attachRule<differentiateBranch, scf::IfOp, scf::IndexSwitchOp>(context);
}

} // namespace mlir::shoal
