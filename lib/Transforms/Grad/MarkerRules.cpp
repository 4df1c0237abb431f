/// \file
/// The derivatives of the ops with which users steer the backward pass.

#include "../Check/InlineBody.h"
#include "Rules.h"

#include "shoal/Dialect/Shoal/GradOps.h"

#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::shoal {
namespace {

/// The terms of an op's results, each with the value that it goes on to.
struct Passage {
  Passage(Backward &backward, ValueRange results, ValueRange sources) {
    for (auto [result, source] : llvm::zip_equal(results, sources)) {
      for (Cotangent term : backward.takeAll(result)) {
        values.push_back(term.value);
        targets.emplace_back(source, term.whole);
      }
    }
  }

  /// Adds the terms, whose values are now the first of `passed`.
  void finish(Backward &backward, ValueRange passed) {
    for (auto [target, value] : llvm::zip(targets, passed))
      backward.add(target.first, {value, target.second});
  }

  SmallVector<Value> values;
  SmallVector<std::pair<Value, Partition>> targets;
};

LogicalResult differentiateBarrier(BarrierOp op, Backward &backward) {
  Passage passage(backward, op.getResults(), op.getInputs());
  auto barrier = BarrierOp::create(backward.builder, TypeRange(passage.values),
                                   passage.values, op->getAttrs());
  passage.finish(backward, barrier.getResults());
  return success();
}

/// `shoal.recompute` is inlined as this op. Its own ops are differentiated and
/// then moved to the backward pass, behind a barrier; a copy takes their place.
LogicalResult recompute(scf::ExecuteRegionOp op, Backward &backward) {
  if (failed(checkRepeatable(op)))
    return failure();
  Block &body = op.getRegion().front();
  Region copy;
  IRMapping mapping;
  op.getRegion().cloneInto(&copy, mapping);
  SetVector<Value> inputs;
  getUsedValuesDefinedAbove(op.getRegion(), inputs);
  inputs.remove_if([](Value input) {
    return !isa<TensorType>(input.getType()) || getFillValue(input) ||
           matchPattern(input, m_Constant());
  });

  Passage passage(backward, op.getResults(),
                  body.getTerminator()->getOperands());
  llvm::append_range(passage.values, inputs);
  TensorBuilder &builder = backward.builder;
  auto barrier =
      BarrierOp::create(builder, TypeRange(passage.values), passage.values);
  passage.finish(backward, barrier.getResults());
  if (failed(backward.sweep(body.without_terminator())))
    return failure();

  body.getTerminator()->erase();
  Block *block = barrier->getBlock();
  block->getOperations().splice(std::next(barrier->getIterator()),
                                body.getOperations());
  op.getRegion().takeBody(copy);
  IRMapping hidden;
  hidden.map(inputs, barrier.getResults().take_back(inputs.size()));
  for (Operation &later : llvm::make_range(std::next(barrier->getIterator()),
                                           builder.getInsertionPoint()))
    later.walk([&](Operation *user) {
      for (OpOperand &use : user->getOpOperands())
        use.set(hidden.lookupOrDefault(use.get()));
    });
  return success();
}

/// Whether the function, or one that it names, can tell the replicas apart.
bool knowsReplicas(func::FuncOp function, const SymbolTable &symbols) {
  WalkResult walk = function.walk([&](Operation *op) {
    func::FuncOp callee = getCallee(op, symbols);
    bool knows = isa<Grouped, InvokeOp>(op) ||
                 (callee && knowsReplicas(callee, symbols));
    return knows ? WalkResult::interrupt() : WalkResult::advance();
  });
  return walk.wasInterrupted();
}

/// Whether `op` gives several replicas copies of one value.
bool spreads(Operation *op) {
  return isa_and_present<AllReduceOp, AllGatherOp, BroadcastOp>(op) &&
         llvm::any_of(cast<Grouped>(op).getGroup().getGroups(
                          getReplicas(op).value_or(1)),
                      [](const auto &members) { return members.size() > 1; });
}

/// Whether `op` may be part of a sum over replicas.
bool maySum(Operation *op) {
  return isa_and_present<Collective, InvokeOp>(op) &&
         !isa<AllGatherOp, BroadcastOp>(op);
}

/// The transpose of spreading is summing. Frameworks that take one replica's
/// cotangent for the whole pair `all_reduce` with nothing and `all_gather` with
/// `slice`, which here would be wrong by a factor of the group's size.
LogicalResult checkTransposed(CustomGradOp op, func::FuncOp callee,
                              Backward &backward) {
  auto forward = llvm::map_to_vector(
      backward.activity.getWays(op.getValues(), op.getInputs()),
      [](Value value) { return value.getDefiningOp(); });
  SetVector<Operation *> onCotangents;
  for (Value cotangent : callee.getArguments().take_back(op.getNumResults()))
    getForwardSlice(cotangent, &onCotangents);
  WalkResult sums = callee.walk([&](Operation *inner) {
    return maySum(inner) || getCallee(inner, backward.symbols)
               ? WalkResult::interrupt()
               : WalkResult::advance();
  });

  if (auto *found = llvm::find_if(forward, spreads);
      found != forward.end() && !sums.wasInterrupted()) {
    InFlightDiagnostic error = emitError(op.getLoc());
    error << "expected a custom backward function that sums the replicas' "
             "shares of the cotangent, as its forward pass has a "
          << (*found)->getName().getStringRef() << ", but got none that does";
    error.attachNote((*found)->getLoc())
        << "its transpose is a shoal."
        << (isa<AllReduceOp>(*found)   ? "all_reduce"
            : isa<AllGatherOp>(*found) ? "reduce_scatter"
                                       : "reduce")
        << "; or move it out of the function, or use shoal.stop_gradient if "
           "it needs no derivative";
    return error;
  }
  if (const auto *found = llvm::find_if(onCotangents, spreads);
      found != onCotangents.end() && llvm::none_of(forward, maySum)) {
    InFlightDiagnostic error = emitError((*found)->getLoc());
    error
        << "expected a custom backward function that returns each replica's "
           "own share, as its forward pass has no sum over replicas, but got "
           "a "
        << (*found)->getName().getStringRef()
        << " of the cotangent; leave it out, since shoal.grad sums the shares";
    error.attachNote(op.getLoc()) << "the function is called here";
    return error;
  }
  return success();
}

LogicalResult callBackward(CustomGradOp op, Backward &backward) {
  if (backward.activity.bypasses(op.getValues(), op.getInputs()))
    return emitError(op.getLoc())
           << "expected the custom backward function to cover all that its "
              "values depend on, but they also depend on another argument of "
              "the loss; make that an input, or use shoal.stop_gradient";
  TensorBuilder &builder = backward.builder;
  Sharing &sharing = backward.sharing;
  func::FuncOp callee = getCallee(op, backward.symbols);
  if (failed(checkTransposed(op, callee, backward)))
    return failure();
  Partition whole = knowsReplicas(callee, backward.symbols)
                        ? sharing.partitions.none()
                        : sharing.partitions.all();
  for (Value operand : op.getOperands())
    whole = sharing.partitions.meet(whole, backward.getEqual(operand));

  SmallVector<Value> arguments(op.getSaved());
  for (Value result : op.getResults()) {
    Cotangent term = backward.takeComplete(result);
    arguments.push_back(term.value ? sharing.narrow(builder, term, whole).value
                                   : createZeros(builder, result.getType()));
  }
  SmallVector<Value> terms =
      inlineBody(builder, callee, arguments, op.getLoc());
  for (auto [input, term] : llvm::zip_equal(op.getInputs(), terms))
    backward.add(input, {term, whole});
  return success();
}

} // namespace

LogicalResult checkRepeatable(Operation *op) {
  WalkResult walk = op->walk([&](InvokeOp invoke) {
    InFlightDiagnostic error = emitError(invoke.getLoc());
    error << "expected work that the backward pass can repeat, but got a call "
             "of "
          << invoke.getSymbolAttr() << ", which may have effects";
    error.attachNote(op->getLoc()) << "this is run again";
    return WalkResult::interrupt();
  });
  return failure(walk.wasInterrupted());
}

void attachMarkerRules(MLIRContext *context) {
  attachRule<differentiateBarrier, BarrierOp>(context);
  attachRule<recompute, scf::ExecuteRegionOp>(context);
  attachRule<callBackward, CustomGradOp>(context);
}

} // namespace mlir::shoal
