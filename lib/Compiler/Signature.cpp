/// \file
/// The signature of a lowered function. Its arguments are the program's own,
/// then those marked `shoal.output`, then the pool; it returns arguments.

#include "Manifest.h"
#include "shoal/Analysis/SourceLocation.h"

#include "llvm/ADT/StringSet.h"

namespace mlir::shoal {

static runtime::Tensor describe(BlockArgument buffer,
                                const NamedAttrList &attrs, Location loc,
                                const Twine &defaultName) {
  int64_t replicas = getReplicas(buffer.getOwner()->getParentOp()).value_or(1);
  auto type = cast<MemRefType>(buffer.getType());
  auto name = dyn_cast_if_present<StringAttr>(attrs.get(nameAttrName));

  runtime::Tensor tensor;
  tensor.name = name ? name.str() : defaultName.str();
  tensor.location = describeLocation(loc);
  tensor.type = getRuntimeType(type.getElementType());
  tensor.shape = type.getShape().vec();
  tensor.stream = attrs.get(streamAttrName) != nullptr;
  tensor.buffer = buffer.getArgNumber();
  if (auto shared = cast_if_present<GroupAttr>(attrs.get(sharedAttrName)))
    tensor.shared = shared.getGroups(replicas);
  if (auto cuts = cast_if_present<ArrayAttr>(attrs.get(splitAttrName)))
    for (auto cut : cuts.getAsRange<CutAttr>())
      tensor.cuts.push_back(
          {cut.getDim(), cut.getSize(), cut.getGroup().getGroups(replicas)});
  if (auto next = cast_if_present<IntegerAttr>(attrs.get(nextAttrName)))
    tensor.next = next.getValue().getSExtValue();
  return tensor;
}

static LogicalResult verifyForm(func::FuncOp entry) {
  for (BlockArgument argument : entry.getArguments()) {
    auto emitHere = [&] { return emitError(argument.getLoc()); };
    auto type = dyn_cast<MemRefType>(argument.getType());
    if (!type || !isBuffer(type) || !isContiguous(type))
      return emitHere() << "expected a contiguous buffer as the argument of a "
                           "lowered function, but got "
                        << argument.getType();
    if (!entry.getArgAttr(argument.getArgNumber(), poolAttrName) &&
        failed(verifyShapedType(type, emitHere)))
      return failure();
  }
  unsigned count = entry.getNumArguments();
  if (count == 0 || !entry.getArgAttr(count - 1, poolAttrName))
    return emitError(entry.getLoc()) << "expected the last argument of a "
                                        "lowered function to be its shoal.pool";

  for (OpOperand &result : entry.front().getTerminator()->getOpOperands()) {
    auto buffer = dyn_cast<BlockArgument>(result.get());
    if (!buffer || buffer.getArgNumber() == count - 1)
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

std::optional<runtime::Signature> buildSignature(func::FuncOp entry) {
  if (failed(verifyForm(entry)))
    return std::nullopt;

  runtime::Signature signature;
  for (BlockArgument buffer : entry.getArguments().drop_back()) {
    signature.bufferBytes.push_back(
        getBytes(cast<ShapedType>(buffer.getType())));
    if (!entry.getArgAttr(buffer.getArgNumber(), outputAttrName))
      signature.arguments.push_back(
          describe(buffer, entry.getArgAttrDict(buffer.getArgNumber()),
                   buffer.getLoc(), "arg" + Twine(signature.arguments.size())));
  }
  Operation *terminator = entry.front().getTerminator();
  for (auto [index, buffer] : llvm::enumerate(terminator->getOperands()))
    signature.results.push_back(
        describe(cast<BlockArgument>(buffer), entry.getResultAttrDict(index),
                 terminator->getLoc(), "result" + Twine(index)));

  for (const runtime::Tensor &argument : signature.arguments) {
    if (argument.next &&
        signature.results[*argument.next].buffer != argument.buffer) {
      terminator->emitOpError()
          << "expected result " << *argument.next << " to be the buffer of its "
          << "state, argument " << argument.buffer;
      return std::nullopt;
    }
  }
  if (failed(verifyNames(entry, signature.arguments, "argument")) ||
      failed(verifyNames(entry, signature.results, "result")))
    return std::nullopt;
  return signature;
}

} // namespace mlir::shoal
