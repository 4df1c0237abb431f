/// \file
/// The derivatives of the `tensor` ops that kernel form has.

#include "Rules.h"
#include "Windows.h"

namespace mlir::shoal {
namespace {

Value takeOrZeros(LocalGrad &step, Value tensor) {
  Value total = step.take(tensor);
  return total ? total : createZeros(step.builder, tensor.getType());
}

LogicalResult collapse(tensor::CollapseShapeOp op, LocalGrad &step) {
  step.add(op.getSrc(),
           step.builder.createOrFold<tensor::ExpandShapeOp>(
               op.getSrcType(), step.get(op), op.getReassociationIndices()));
  return success();
}

LogicalResult expand(tensor::ExpandShapeOp op, LocalGrad &step) {
  step.add(op.getSrc(),
           step.builder.createOrFold<tensor::CollapseShapeOp>(
               op.getSrcType(), step.get(op), op.getReassociationIndices()));
  return success();
}

LogicalResult extractSlice(tensor::ExtractSliceOp op, LocalGrad &step) {
  Value total = takeOrZeros(step, op.getSource());
  Window window(op, op.getType());
  if (step.backward.hasManyTerms(op.getSource()) && !window.isBlank(total))
    total = widen(step.builder, total);
  step.add(op.getSource(), window.add(step.builder, step.get(op), total));
  return success();
}

LogicalResult insertSlice(tensor::InsertSliceOp op, LocalGrad &step) {
  Window window(op, op.getSourceType());
  if (step.isActive(op.getSource()))
    step.add(op.getSource(), window.read(step.builder, step.get(op)));
  if (step.isActive(op.getDest()))
    step.add(op.getDest(),
             window.write(step.builder, createZeros(step.builder, window.type),
                          step.get(op)));
  return success();
}

LogicalResult concatenate(tensor::ConcatOp op, LocalGrad &step) {
  auto dim = static_cast<int64_t>(op.getDim());
  int64_t offset = 0;
  for (Value part : op.getInputs()) {
    int64_t size = getShapedType(part).getDimSize(dim);
    if (step.isActive(part) && size > 0)
      step.add(part, Window(op.getType())
                         .narrow(dim, step.builder.getIndexAttr(offset), size)
                         .read(step.builder, step.get(op)));
    offset += size;
  }
  return success();
}

LogicalResult extract(tensor::ExtractOp op, LocalGrad &step) {
  TensorBuilder &builder = step.builder;
  Value tensor = op.getTensor();
  if (op.getIndices().empty()) {
    step.add(tensor,
             createFill(builder, op.getLoc(), tensor.getType(), step.get(op)));
    return success();
  }
  Value total = takeOrZeros(step, tensor);
  if (step.backward.hasManyTerms(tensor))
    total = widen(builder, total);
  Value old = tensor::ExtractOp::create(builder, total, op.getIndices());
  step.add(tensor, tensor::InsertOp::create(
                       builder, createSum(builder, old, step.get(op)), total,
                       op.getIndices()));
  return success();
}

LogicalResult insert(tensor::InsertOp op, LocalGrad &step) {
  TensorBuilder &builder = step.builder;
  Value cotangent = step.get(op);
  if (step.isActive(op.getScalar()))
    step.add(op.getScalar(),
             tensor::ExtractOp::create(builder, cotangent, op.getIndices()));
  if (step.isActive(op.getDest()))
    step.add(op.getDest(),
             tensor::InsertOp::create(
                 builder, createZeros(builder, op.getScalar().getType()),
                 cotangent, op.getIndices()));
  return success();
}

} // namespace

void attachTensorRules(MLIRContext *context) {
  attachLocalRule<collapse, tensor::CollapseShapeOp>(context);
  attachLocalRule<expand, tensor::ExpandShapeOp>(context);
  attachLocalRule<extractSlice, tensor::ExtractSliceOp>(context);
  attachLocalRule<insertSlice, tensor::InsertSliceOp>(context);
  attachLocalRule<concatenate, tensor::ConcatOp>(context);
  attachLocalRule<extract, tensor::ExtractOp>(context);
  attachLocalRule<insert, tensor::InsertOp>(context);
}

} // namespace mlir::shoal
