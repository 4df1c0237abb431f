/// \file
/// The pass, and what it does to a function's signature.

#include "Bufferizer.h"
#include "shoal/Analysis/Preconditions.h"
#include "shoal/Conversion/Passes.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_CONVERTSHOALTONCCLPASS
#include "shoal/Conversion/Passes.h.inc"
namespace {

/// A slice becomes a view, whose strides are static and not negative.
WalkResult checkStrides(OffsetSizeAndStrideOpInterface slice) {
  if (llvm::all_of(slice.getStaticStrides(), [](int64_t n) { return n > 0; }))
    return WalkResult::advance();
  return slice->emitOpError() << "expected constant, positive strides";
}

LogicalResult convertFunction(func::FuncOp function, GlobalCache &globals) {
  if (failed(requireTensorProgram(function)) ||
      function.walk(checkStrides).wasInterrupted())
    return failure();
  Block &old = function.front();
  if (!llvm::all_of(old.getArguments(), isTensor) ||
      !llvm::all_of(old.getTerminator()->getOperands(), isTensor))
    return function.emitError()
           << "expected one block that takes and returns tensors, but got "
           << function.getFunctionType();

  auto body = std::make_unique<Block>();
  auto addBuffer = [&](Type tensor, Location loc) {
    return body->addArgument(getContiguousType(cast<ShapedType>(tensor)), loc);
  };
  SmallVector<Value> results(function.getNumResults());
  for (BlockArgument argument : old.getArguments()) {
    Value buffer = addBuffer(argument.getType(), argument.getLoc());
    if (auto next = function.getArgAttrOfType<IntegerAttr>(
            argument.getArgNumber(), nextAttrName))
      results[next.getInt()] = buffer;
  }
  OpBuilder builder(function.getContext());
  SmallVector<DictionaryAttr> argumentAttrs;
  function.getAllArgAttrs(argumentAttrs);
  for (auto [buffer, type] :
       llvm::zip_equal(results, function.getResultTypes())) {
    if (buffer)
      continue;
    buffer = addBuffer(type, function.getLoc());
    argumentAttrs.push_back(builder.getDictionaryAttr(
        NamedAttribute(outputAttrName, builder.getUnitAttr())));
  }

  if (failed(Bufferizer(function, globals).convertBody(old, *body, results))) {
    body->dropAllReferences();
    return failure();
  }
  builder.setInsertionPointToEnd(body.get());
  func::ReturnOp::create(builder, old.getTerminator()->getLoc(), results);
  function.setType(builder.getFunctionType(body->getArgumentTypes(),
                                           ValueRange(results).getTypes()));
  function.setAllArgAttrs(argumentAttrs);
  function.getBody().push_back(body.release());
  old.erase();
  // The calls know what the transport offers, should a collective not be legal.
  WalkResult walk = function.walk([](nccl::Call call) -> WalkResult {
    return call->getName().verifyInvariants(call);
  });
  return failure(walk.wasInterrupted());
}

struct ConvertShoalToNcclPass final
    : impl::ConvertShoalToNcclPassBase<ConvertShoalToNcclPass> {
  void runOnOperation() override {
    if (failed(requireReplicas(getOperation())))
      return signalPassFailure();
    GlobalCache globals(getOperation());
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (!function.isExternal() && failed(convertFunction(function, globals)))
        return signalPassFailure();
  }
};

} // namespace
} // namespace mlir::shoal
