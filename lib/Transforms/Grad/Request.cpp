#include "Request.h"
#include "Rules.h"
#include "Transforms/Compute/Lowerings.h"
#include "Transforms/Utils/Inlining.h"

namespace mlir::shoal {

static BarrierOp hold(TensorBuilder &builder, ValueRange values) {
  return BarrierOp::create(builder, TypeRange(values), values);
}

Value Request::createPlaceholder(TensorBuilder &builder, Value operand,
                                 unsigned index) {
  auto keep = [&](Operation *op) -> Value {
    return placeholderOps.emplace_back(op)->getResult(0);
  };
  Type type = operand.getType();
  bool isScalar = !isa<TensorType>(type);
  Value value = operand;
  if (isScalar)
    value = keep(tensor::SplatOp::create(builder, value, ArrayRef<int64_t>()));
  MLIRContext *context = builder.getContext();
  value = keep(VaryOp::create(builder, value, GroupAttr::all(context)));
  if (isScalar)
    value = keep(tensor::ExtractOp::create(builder, value, ValueRange()));
  auto annotation = callee.getArgAttrOfType<GroupAttr>(index, sharedAttrName);
  return keep(AssumeSharedOp::create(
      builder, value, annotation ? annotation : GroupAttr::none(context)));
}

Request::Request(GradOp op, func::FuncOp callee)
    : callee(callee), wrt(op.getWrt()) {
  TensorBuilder builder(op);
  SmallVector<Value> arguments(op.getInputs());
  for (int64_t index : wrt) {
    arguments[index] = createPlaceholder(builder, arguments[index], index);
    variables.push_back(arguments[index]);
  }
  start = hold(builder, {});
  SmallVector<Value> results =
      inlineBody(builder, callee, arguments, op.getLoc());
  SmallVector<Value> held{results[0]};
  llvm::append_range(held, op.getInputs());
  end = hold(builder, held);
  for (int64_t index : wrt)
    gradients.push_back(
        createPlaceholder(builder, op.getOperand(index), index));
  llvm::append_range(results, gradients);
  op->replaceAllUsesWith(results);
  op.erase();
}

llvm::iterator_range<Block::iterator> Request::getOps() const {
  return {std::next(start->getIterator()), end->getIterator()};
}

void Request::prepare() {
  Activity activity(variables, end);
  SetVector<Operation *> kernels;
  for (Value value : activity.getValues())
    if (auto kernel = value.getDefiningOp<linalg::GenericOp>();
        kernel && !kernels.contains(kernel) && !hasKernelRule(kernel, activity))
      kernels.insert(kernel);
  IRRewriter rewriter(end.getContext());
  for (Operation *kernel : kernels)
    lowerToHostLoops(rewriter, cast<linalg::GenericOp>(kernel));
}

LogicalResult Request::check(Sharing &sharing) {
  Partitions &partitions = sharing.partitions;
  for (auto [index, operand] : llvm::enumerate(end.getInputs().drop_front())) {
    auto annotation = callee.getArgAttrOfType<GroupAttr>(index, sharedAttrName);
    if (!annotation ||
        partitions.refines(partitions.get(annotation), sharing.of(operand)))
      continue;
    InFlightDiagnostic error = emitError(end.getLoc());
    error << "expected operand " << index << " to be equal within "
          << annotation << ", as its argument is annotated, but it may differ";
    sharing.equality.explain(error, operand, partitions.get(annotation));
    return error;
  }
  Value loss = end.getOperand(0);
  if (sharing.of(loss) == partitions.all())
    return success();
  InFlightDiagnostic error = emitError(end.getLoc());
  error << "expected a loss that is equal on all replicas, but it may differ; "
           "reduce it, as with shoal.all_reduce mean";
  sharing.equality.explain(error, loss, partitions.all());
  return error;
}

LogicalResult Request::differentiate(Sharing &sharing,
                                     const SymbolTable &symbols) {
  Activity activity(variables, end);
  // The backward ops go after `end`, where they are not among the inlined ones.
  Backward backward(end->getNextNode(), activity, sharing, symbols);
  TensorBuilder &builder = backward.builder;
  builder.setLoc(end.getLoc());
  Value loss = end.getOperand(0);
  Value one = builder.scalar(getElementTypeOrSelf(loss), 1);
  if (isa<TensorType>(loss.getType()))
    one = createFill(builder, end.getLoc(), loss.getType(), one);
  backward.add(loss, {one, sharing.partitions.all()});
  if (failed(backward.sweep(getOps())))
    return failure();

  builder.setLoc(end.getLoc());
  SmallVector<Value> sums;
  for (Value variable : variables) {
    Value sum = backward.takeComplete(variable).value;
    sums.push_back(sum ? sum : createZeros(builder, variable.getType()));
  }
  answers = hold(builder, sums);
  return success();
}

void Request::finish() {
  for (auto [position, index] : llvm::enumerate(wrt)) {
    variables[position].replaceAllUsesWith(end.getOperand(index + 1));
    gradients[position].replaceAllUsesWith(answers.getOperand(position));
  }
  for (Operation *op : {start, end, answers})
    op->erase();
  for (Operation *op : llvm::reverse(placeholderOps))
    op->erase();
}

} // namespace mlir::shoal
