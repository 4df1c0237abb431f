#include "Transforms/Utils/TensorBuilder.h"

#include "Transforms/Utils/Kernels.h"
#include "shoal/Analysis/Preconditions.h"
#include "shoal/Dialect/Shoal/LogicalTensors.h"
#include "shoal/Transforms/Check/Passes.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_COMPLETESIGNATUREPASS
#include "shoal/Transforms/Check/Passes.h.inc"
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
    for (StringRef name : {sharedAttrName, splitAttrName, unsignedAttrName}) {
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

/// Which elements of a piece of `type` are not padding, or null if none is.
Value findReal(TensorBuilder &builder, ShapedType type, ArrayAttr cuts,
               int64_t replicas) {
  auto outward = llvm::to_vector(llvm::reverse(cuts.getAsRange<CutAttr>()));
  if (llvm::all_of(outward, [&](CutAttr cut) {
        return cut.getSize() % cut.getGroup().getLargestSize(replicas) == 0;
      }))
    return nullptr;
  SmallVector<int64_t> shape(type.getShape());
  auto starts = llvm::map_to_vector(outward, [&](CutAttr cut) -> Value {
    int64_t piece = std::exchange(shape[cut.getDim()], cut.getSize());
    Value rank = RankOp::create(builder, cut.getGroup());
    return arith::MulIOp::create(builder, rank, builder.index(piece));
  });
  auto isReal = [&](ValueRange) {
    SmallVector<Value> places(type.getRank());
    Value real;
    for (auto [cut, start] : llvm::zip_equal(outward, starts)) {
      Value &place = places[cut.getDim()];
      if (!place)
        place = linalg::IndexOp::create(builder, cut.getDim());
      place = arith::AddIOp::create(builder, start, place);
      Value fits = arith::CmpIOp::create(builder, arith::CmpIPredicate::slt,
                                         place, builder.index(cut.getSize()));
      real = real ? arith::AndIOp::create(builder, real, fits) : fits;
    }
    return real;
  };
  return builder.map(type.clone(builder.getI1Type()), ValueRange(), isReal);
}

/// Every step finds zeros in the padding of split state, as the first does.
/// The mask is a tensor, so the update stays elementwise and can be sharded.
void clearPadding(func::FuncOp function) {
  Operation *exit = function.front().getTerminator();
  TensorBuilder builder(exit);
  for (BlockArgument state : function.getArguments()) {
    unsigned index = state.getArgNumber();
    auto next = function.getArgAttrOfType<IntegerAttr>(index, nextAttrName);
    auto cuts = function.getArgAttrOfType<ArrayAttr>(index, splitAttrName);
    if (!next || !cuts)
      continue;
    OpOperand &result = exit->getOpOperand(next.getValue().getSExtValue());
    if (result.get() == state)
      continue;
    ShapedType type = getShapedType(state);
    if (Value real =
            findReal(builder, type, cuts, getReplicas(function).value_or(1)))
      result.set(
          builder.map(type, {real, result.get()}, [&](ValueRange x) -> Value {
            return arith::SelectOp::create(builder, x[0], x[1],
                                           builder.zero(x[1].getType()));
          }));
  }
}

struct CompleteSignaturePass final
    : impl::CompleteSignaturePassBase<CompleteSignaturePass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isExternal())
      return;
    if (failed(requireReplicas(function)) ||
        failed(requireTensorProgram(function)) ||
        failed(passOnLayouts(function)))
      return signalPassFailure();
    wrapScalars(function);
    clearPadding(function);
  }
};

} // namespace
} // namespace mlir::shoal
