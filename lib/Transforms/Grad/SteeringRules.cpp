/// \file
/// The derivatives of the ops with which users steer the backward pass.

#include "Rules.h"
#include "Transforms/Utils/Inlining.h"

#include "shoal/Dialect/Shoal/GradOps.h"

#include "mlir/IR/IRMapping.h"
namespace mlir::shoal {
namespace {

/// The terms of an op's results, each with the value that it goes on to.
struct ForwardedTerms {
  ForwardedTerms(Backward &backward, ValueRange results, ValueRange sources) {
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
  ForwardedTerms forwarded(backward, op.getResults(), op.getInputs());
  auto barrier =
      BarrierOp::create(backward.builder, TypeRange(forwarded.values),
                        forwarded.values, op->getAttrs());
  forwarded.finish(backward, barrier.getResults());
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
  SetVector<Value> inputs = getInputs(op);
  inputs.remove_if([](Value input) {
    return !isa<TensorType>(input.getType()) || getFillValue(input) ||
           matchPattern(input, m_Constant());
  });

  ForwardedTerms forwarded(backward, op.getResults(),
                           body.getTerminator()->getOperands());
  llvm::append_range(forwarded.values, inputs);
  TensorBuilder &builder = backward.builder;
  auto barrier =
      BarrierOp::create(builder, TypeRange(forwarded.values), forwarded.values);
  forwarded.finish(backward, barrier.getResults());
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

bool knowsReplicas(func::FuncOp function, const SymbolTable &symbols) {
  WalkResult walk = function.walk([&](Operation *op) {
    func::FuncOp callee = getCallee(op, symbols);
    bool knows = isa<Grouped, InvokeOp>(op) ||
                 (callee && knowsReplicas(callee, symbols));
    return knows ? WalkResult::interrupt() : WalkResult::advance();
  });
  return walk.wasInterrupted();
}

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

void attachSteeringRules(MLIRContext *context) {
  attachRule<differentiateBarrier, BarrierOp>(context);
  attachRule<recompute, scf::ExecuteRegionOp>(context);
  attachRule<callBackward, CustomGradOp>(context);
}

} // namespace mlir::shoal
