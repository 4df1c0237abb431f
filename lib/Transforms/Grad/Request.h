/// \file
/// One `shoal.grad`, between its inlining and its backward pass.

#ifndef SHOAL_TRANSFORMS_GRAD_REQUEST_H
#define SHOAL_TRANSFORMS_GRAD_REQUEST_H

#include "Cotangent.h"

#include "shoal/Dialect/Shoal/GradOps.h"

namespace mlir::shoal {

/// Until it is answered, the `wrt` arguments and their gradients are
/// placeholders that the equality analysis sees as just as equal as the
/// annotations say, no more. The gradient then holds for every change that
/// those annotations allow.
class Request {
public:
  /// Replaces `op` by its callee's body.
  Request(GradOp op, func::FuncOp callee);

  /// The inlined ops.
  llvm::iterator_range<Block::iterator> getOps() const;
  /// Turns the active kernels that have no rule into loops.
  void prepare();
  /// Checks that the annotated operands and the loss are equal.
  LogicalResult check(Sharing &sharing);
  /// Builds the backward pass.
  LogicalResult differentiate(Sharing &sharing, const SymbolTable &symbols);
  /// Puts the operands and the gradients in the places of their placeholders.
  void finish();

private:
  Value createPlaceholder(TensorBuilder &builder, Value operand,
                          unsigned index);

  func::FuncOp callee;
  SmallVector<int64_t> wrt;
  /// These two lie around the inlined ops. `end` holds the loss and then the
  /// operands, whose ops may be replaced meanwhile; `answers` the gradients.
  BarrierOp start, end, answers;
  SmallVector<Value> variables, gradients;
  SmallVector<Operation *> placeholderOps;
};

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_GRAD_REQUEST_H
