#include "Repacker.h"

namespace mlir::shoal {

Repacker::Repacker(func::FuncOp function)
    : function(function), arguments(getLogicalArguments(function).value_or(
                              SmallVector<LogicalTensor>())),
      results(
          getLogicalResults(function).value_or(SmallVector<LogicalTensor>())),
      packedArguments(arguments.size()), packedResults(results.size()) {
  for (unsigned index : llvm::seq(function.getNumArguments()))
    argumentAttrs.emplace_back(function.getArgAttrDict(index));
  for (unsigned index : llvm::seq(function.getNumResults()))
    resultAttrs.emplace_back(function.getResultAttrDict(index));
}

Value Repacker::addState(ValueRange tensors, RankedTensorType type,
                         GroupAttr shardedOver, GroupAttr shared) {
  SmallVector<LogicalTensor> olds, news;
  int64_t offset = 0;
  for (Value tensor : tensors) {
    unsigned index = cast<BlockArgument>(tensor).getArgNumber();
    packedArguments.set(index);
    olds.emplace_back(arguments[index]).offset = offset;
    if (auto next = cast_if_present<IntegerAttr>(
            argumentAttrs[index].get(nextAttrName))) {
      packedResults.set(next.getInt());
      news.emplace_back(results[next.getInt()]).offset = offset;
    }
    offset += olds.back().type.getNumElements();
  }
  NamedAttrList attrs;
  if (shared)
    attrs.set(sharedAttrName, shared);
  annotateAsChunk(argumentAttrs.emplace_back(attrs), olds, shardedOver);
  packedArguments.push_back(false);
  if (!news.empty()) {
    argumentAttrs.back().set(
        nextAttrName, Builder(function).getI64IntegerAttr(resultAttrs.size()));
    annotateAsChunk(resultAttrs.emplace_back(attrs), news, shardedOver);
    packedResults.push_back(false);
    nexts.emplace_back();
  }
  return function.front().addArgument(type, tensors.front().getLoc());
}

void Repacker::setNext(Value chunk, Value next) {
  auto result = cast<IntegerAttr>(
      argumentAttrs[cast<BlockArgument>(chunk).getArgNumber()].get(
          nextAttrName));
  nexts[result.getInt() - results.size()] = next;
}

void Repacker::replaceResults() {
  Operation *terminator = function.front().getTerminator();
  terminator->insertOperands(terminator->getNumOperands(), nexts);
  terminator->eraseOperands(packedResults);
}

void Repacker::eraseArguments() {
  Builder builder(function);
  SmallVector<DictionaryAttr> keptArguments, keptResults;
  SmallVector<int64_t> newIndices;
  for (auto [index, attrs] : llvm::enumerate(resultAttrs)) {
    newIndices.push_back(std::ssize(keptResults));
    if (!packedResults[index])
      keptResults.push_back(attrs.getDictionary(builder.getContext()));
  }
  for (auto [index, attrs] : llvm::enumerate(argumentAttrs)) {
    if (auto next = cast_if_present<IntegerAttr>(attrs.get(nextAttrName)))
      attrs.set(nextAttrName,
                builder.getI64IntegerAttr(newIndices[next.getInt()]));
    if (!packedArguments[index])
      keptArguments.push_back(attrs.getDictionary(builder.getContext()));
  }
  Block &body = function.front();
  body.eraseArguments(packedArguments);
  function.setFunctionType(builder.getFunctionType(
      body.getArgumentTypes(), body.getTerminator()->getOperandTypes()));
  function.setAllArgAttrs(keptArguments);
  function.setAllResultAttrs(keptResults);
}

} // namespace mlir::shoal
