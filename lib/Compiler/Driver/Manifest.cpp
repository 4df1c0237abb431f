#include "Manifest.h"
#include "Compiler/Pipelines/TargetDescription.h"
#include "Compiler/Search/Search.h"
#include "Runtime/Image/ManifestJson.h"
#include "Target/Lowering.h"
#include "shoal/Analysis/MemoryHolders.h"
#include "shoal/Analysis/SourceLocation.h"
#include "shoal/Dialect/Host/Host.h"
#include "shoal/Runtime/Error.h"
#include "shoal/Runtime/Image/Builtins.h"

namespace mlir::shoal {

static void countBytes(func::FuncOp entry, runtime::Manifest &manifest) {
  runtime::Report &report = manifest.report;
  const runtime::Signature &signature = manifest.signature;
  report.poolBytes = manifest.poolBytes;
  auto bound = entry->getAttrOfType<IntegerAttr>(poolLowerBoundAttrName);
  report.poolLowerBoundBytes = bound ? bound.getValue().getSExtValue() : 0;
  for (auto [index, bytes] : llvm::enumerate(signature.bufferBytes))
    if (entry.getArgAttr(index, nextAttrName))
      report.stateBytes += bytes;
  report.peakBytes = getResidentBytes(entry);
}

static runtime::External describe(InvokeOp op) {
  runtime::External external;
  external.symbol = op.getSymbol();
  external.location = describeLocation(op.getLoc());
  external.inputs = std::ssize(op.getInputs());
  if (auto message = op->getAttrOfType<StringAttr>(runtime::assertMessageName))
    external.message = message.str();
  for (Type type : op.getOperandTypes()) {
    auto buffer = cast<ShapedType>(type);
    external.buffers.push_back(
        {getRuntimeType(buffer.getElementType()), buffer.getShape().vec()});
  }
  return external;
}

/// Fills in what emitted code no longer shows from the module's attribute.
static LogicalResult addRecorded(ModuleOp emitted,
                                 runtime::Manifest &manifest) {
  auto text = emitted->getAttrOfType<StringAttr>(manifestAttrName);
  runtime::Manifest recorded;
  try {
    recorded = runtime::parseManifest(text ? text.getValue() : "");
  } catch (const runtime::Error &error) {
    return emitError(emitted.getLoc())
           << manifestAttrName << ": " << error.what();
  }
  if (recorded.backend != manifest.backend)
    return emitError(emitted.getLoc())
           << "expected the back end " << recorded.backend
           << ", which the program was emitted for, but got "
           << manifest.backend;
  manifest.model = std::move(recorded.model);
  manifest.report = std::move(recorded.report);
  manifest.externals = std::move(recorded.externals);

  auto matches = [](Type type, const runtime::External::Buffer &buffer) {
    return getRuntimeType(getElementTypeOrSelf(type)) == buffer.type &&
           cast<ShapedType>(type).getShape().equals(buffer.shape);
  };
  auto check = [&](host::InvokeOp op) -> WalkResult {
    if (op.getExternal() < std::ssize(manifest.externals) &&
        llvm::equal(op.getOperandTypes(),
                    manifest.externals[op.getExternal()].buffers, matches))
      return success();
    return op.emitOpError()
           << "expected the number and the buffers of one of the externals in "
           << manifestAttrName;
  };
  return failure(emitted.walk(check).wasInterrupted());
}

std::optional<runtime::Manifest> buildManifest(ModuleOp lowered,
                                               const CompileOptions &options) {
  func::FuncOp entry = getEntry(lowered).value_or(nullptr);
  if (!entry)
    return std::nullopt;
  if (entry.getName() != options.entry &&
      options.entry != CompileOptions().entry) {
    emitError(entry.getLoc())
        << "expected the function @" << options.entry
        << ", but the program was lowered for @" << entry.getName();
    return std::nullopt;
  }
  std::optional<runtime::Signature> signature = buildSignature(entry);
  if (!signature)
    return std::nullopt;

  runtime::Manifest manifest;
  manifest.replicas = getReplicas(lowered).value_or(1);
  manifest.backend = TargetDescription::of(options).backend;
  manifest.poolBytes =
      getBytes(cast<ShapedType>(entry.getArgumentTypes().back()));
  manifest.signature = std::move(*signature);
  for (auto communicator : lowered.getOps<nccl::CommunicatorOp>())
    manifest.communicators.push_back(
        communicator.getGroup().getGroups(manifest.replicas));
  bool isEmitted = getStage(lowered) == CompileStage::Emit;
  if (!isEmitted) {
    entry.walk(
        [&](InvokeOp op) { manifest.externals.push_back(describe(op)); });
    countBytes(entry, manifest);
    countCalls(entry, manifest.report);
  } else if (failed(addRecorded(lowered, manifest))) {
    return std::nullopt;
  }

  if (options.memoryLimit && manifest.report.peakBytes > options.memoryLimit) {
    InFlightDiagnostic error = emitError(entry.getLoc());
    error << "expected a replica to fit the memory limit of "
          << options.memoryLimit << " bytes, but it needs "
          << manifest.report.peakBytes
          << ", which is the least limit that can be met with these options";
    if (!isEmitted)
      explainMemory(error, entry);
    return std::nullopt;
  }
  return manifest;
}

void attachManifest(ModuleOp module, const runtime::Manifest &manifest) {
  module->setAttr(manifestAttrName, StringAttr::get(module.getContext(),
                                                    printManifest(manifest)));
}

} // namespace mlir::shoal
