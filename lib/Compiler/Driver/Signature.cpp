/// \file
/// The signature of a lowered function. Its arguments are the program's own,
/// then those marked `shoal.output`, then the pool; it returns arguments.

#include "Manifest.h"
#include "shoal/Analysis/SourceLocation.h"
#include "shoal/Dialect/Shoal/LogicalTensors.h"

#include "llvm/ADT/StringSet.h"

namespace mlir::shoal {

/// Reads the attributes that say how a tensor lies on the replicas. `holder`
/// has those of the argument or result that `buffer` is.
static runtime::Layout getLayout(const LogicalTensor &logical,
                                 BlockArgument buffer,
                                 const NamedAttrList &holder) {
  int64_t replicas = getReplicas(buffer.getOwner()->getParentOp()).value_or(1);
  runtime::Layout layout;
  Type element = logical.type.getElementType();
  if (logical.attrs.contains(unsignedAttrName))
    element =
        IntegerType::get(element.getContext(), element.getIntOrFloatBitWidth(),
                         IntegerType::Unsigned);
  layout.type = getRuntimeType(element);
  layout.shape = logical.type.getShape().vec();
  if (auto shared = logical.attrs.getAs<GroupAttr>(sharedAttrName))
    layout.shared = shared.getGroups(replicas);
  if (auto cuts = logical.attrs.getAs<ArrayAttr>(splitAttrName))
    for (auto cut : cuts.getAsRange<CutAttr>())
      layout.cuts.push_back(
          {cut.getDim(), cut.getSize(), cut.getGroup().getGroups(replicas)});
  layout.offset = logical.offset * layout.type->bytes;
  if (auto over = cast_if_present<GroupAttr>(holder.get(shardAttrName));
      over && over.getLargestSize(replicas) > 1) {
    layout.shardedOver = over.getGroups(replicas);
    layout.shardBytes = getBytes(cast<ShapedType>(buffer.getType()));
  }
  return layout;
}

static runtime::Tensor describe(const LogicalTensor &logical,
                                BlockArgument buffer,
                                const NamedAttrList &holder, StringRef role) {
  auto name = logical.attrs.getAs<StringAttr>(nameAttrName);
  return {getLayout(logical, buffer, holder),
          name ? name.str() : (role + Twine(logical.position)).str(),
          describeLocation(logical.location),
          logical.attrs.contains(streamAttrName),
          buffer.getArgNumber(),
          /*next=*/std::nullopt};
}

static LogicalResult verifyForm(func::FuncOp entry) {
  for (BlockArgument argument : entry.getArguments().drop_back())
    if (failed(verifyShapedType(cast<ShapedType>(argument.getType()),
                                [&] { return emitError(argument.getLoc()); })))
      return failure();
  for (OpOperand &result : entry.front().getTerminator()->getOpOperands()) {
    auto buffer = dyn_cast<BlockArgument>(result.get());
    if (!buffer || buffer == entry.getArguments().back())
      return result.getOwner()->emitOpError()
             << "expected a lowered function to return its arguments, but "
             << "result " << result.getOperandNumber() << " is none of them";
  }
  return success();
}

/// Files and checkpoints find tensors by name.
static LogicalResult verifyNames(func::FuncOp entry,
                                 ArrayRef<runtime::Tensor> tensors,
                                 StringRef what) {
  llvm::StringSet<> seen;
  for (const runtime::Tensor &tensor : tensors)
    if (!seen.insert(tensor.name).second)
      return emitError(entry.getLoc())
             << "expected each " << what << " to have its own name, but two "
             << "are called '" << tensor.name << "'";
  return success();
}

/// Gives each tensor of the state its next value.
static LogicalResult linkState(func::FuncOp entry,
                               ArrayRef<LogicalTensor> arguments,
                               ArrayRef<LogicalTensor> results,
                               runtime::Signature &signature) {
  DenseMap<std::pair<int64_t, unsigned>, int64_t> positions;
  for (const LogicalTensor &result : results)
    positions[{result.holder, result.slot}] = result.position;
  Operation *terminator = entry.front().getTerminator();
  for (auto [logical, argument] : llvm::zip(arguments, signature.arguments)) {
    auto attr =
        entry.getArgAttrOfType<IntegerAttr>(logical.holder, nextAttrName);
    if (!attr)
      continue;
    int64_t next = attr.getValue().getSExtValue();
    if (terminator->getOperand(next) != entry.getArgument(logical.holder))
      return terminator->emitOpError()
             << "expected result " << next << " to be the buffer of its "
             << "state, argument " << argument.buffer;
    auto found = positions.find({next, logical.slot});
    if (found == positions.end() ||
        results[found->second].type != logical.type ||
        results[found->second].offset != logical.offset ||
        signature.results[found->second].shardedOver != argument.shardedOver)
      return emitError(logical.location)
             << "expected result " << next << " to hold the next value of '"
             << argument.name << "', in the same place";
    argument.next = found->second;
  }
  return success();
}

std::optional<runtime::Signature> buildSignature(func::FuncOp entry) {
  if (failed(verifyForm(entry)))
    return std::nullopt;

  auto arguments = getLogicalArguments(entry);
  auto results = getLogicalResults(entry);
  if (!arguments || !results)
    return std::nullopt;

  runtime::Signature signature;
  for (Type buffer : entry.getArgumentTypes().drop_back())
    signature.bufferBytes.push_back(getBytes(cast<ShapedType>(buffer)));
  for (const LogicalTensor &tensor : *arguments)
    signature.arguments.push_back(
        describe(tensor, entry.getArgument(tensor.holder),
                 entry.getArgAttrDict(tensor.holder), "arg"));
  Operation *terminator = entry.front().getTerminator();
  for (const LogicalTensor &tensor : *results)
    signature.results.push_back(describe(
        tensor, cast<BlockArgument>(terminator->getOperand(tensor.holder)),
        entry.getResultAttrDict(tensor.holder), "result"));

  if (failed(linkState(entry, *arguments, *results, signature)) ||
      failed(verifyNames(entry, signature.arguments, "argument")) ||
      failed(verifyNames(entry, signature.results, "result")))
    return std::nullopt;
  return signature;
}

} // namespace mlir::shoal
