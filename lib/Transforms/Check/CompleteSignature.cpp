#include "shoal/Dialect/Shoal/Shoal.h"
#include "shoal/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_COMPLETESIGNATUREPASS
#include "shoal/Transforms/Passes.h.inc"
namespace {

void wrapScalars(func::FuncOp function) {
  Block &body = function.front();
  auto builder = OpBuilder::atBlockBegin(&body);
  for (BlockArgument argument : body.getArguments()) {
    if (isa<TensorType>(argument.getType()))
      continue;
    argument.setType(RankedTensorType::get({}, argument.getType()));
    auto scalar = tensor::ExtractOp::create(builder, argument.getLoc(),
                                            argument, ValueRange());
    argument.replaceAllUsesExcept(scalar, scalar);
  }
  Operation *terminator = body.getTerminator();
  builder.setInsertionPoint(terminator);
  for (OpOperand &result : terminator->getOpOperands())
    if (Value value = result.get(); !isa<TensorType>(value.getType()))
      result.set(tensor::FromElementsOp::create(
          builder, terminator->getLoc(),
          RankedTensorType::get({}, value.getType()), value));
  function.setType(builder.getFunctionType(body.getArgumentTypes(),
                                           terminator->getOperandTypes()));
}

/// Gives the groups in a layout attribute their canonical spelling.
Attribute respell(Attribute layout, int64_t replicas) {
  if (!layout)
    return layout;
  return layout.replace(
      [&](GroupAttr group) { return group.getCanonical(replicas); });
}

LogicalResult passOnLayouts(func::FuncOp function) {
  int64_t replicas = getReplicas(function).value_or(1);
  SmallVector<DictionaryAttr> results;
  function.getAllResultAttrs(results);
  DenseMap<int64_t, unsigned> served;
  for (BlockArgument state : function.getArguments()) {
    unsigned index = state.getArgNumber();
    auto next = function.getArgAttrOfType<IntegerAttr>(index, nextAttrName);
    if (!next)
      continue;
    int64_t result = next.getValue().getSExtValue();
    if (auto [other, isNew] = served.try_emplace(result, index); !isNew)
      return emitError(state.getLoc())
             << "expected result " << result << " to serve one argument, but "
             << "it is the next value of arguments " << other->second << " and "
             << index;

    NamedAttrList attrs(results[result]);
    for (StringRef name : {sharedAttrName, splitAttrName}) {
      Attribute own = function.getArgAttr(index, name);
      Attribute declared = attrs.get(name);
      if (declared && respell(declared, replicas) != respell(own, replicas))
        return emitError(state.getLoc())
               << "expected result " << result << " to have the layout of its "
               << "state, argument " << index << ", but got " << name << " = "
               << declared;
      if (own)
        attrs.set(name, own);
    }
    results[result] = attrs.getDictionary(function.getContext());
  }
  function.setAllResultAttrs(results);
  return success();
}

struct CompleteSignaturePass final
    : impl::CompleteSignaturePassBase<CompleteSignaturePass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isExternal())
      return;
    if (failed(requireReplicas(function)) || failed(passOnLayouts(function)))
      return signalPassFailure();
    wrapScalars(function);
  }
};

} // namespace
} // namespace mlir::shoal
