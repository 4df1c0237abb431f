#include "../Pointers.h"
#include "Globals.h"
#include "shoal/Dialect/Shoal/Types.h"
#include "shoal/Target/Passes.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/DialectResourceBlobManager.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_EMBEDCONSTANTSPASS
#include "shoal/Target/Passes.h.inc"

/// Code reaches data by 32-bit distances, so an image stays well below 2 GiB.
constexpr int64_t maxConstantBytes = int64_t(3) << 29;
/// As for every other buffer.
constexpr int64_t constantAlignment = 256;

static std::string readBytes(DenseElementsAttr value) {
  std::string bytes;
  if (value.getElementType().isInteger(1)) {
    llvm::append_range(bytes, value.getValues<bool>());
    return bytes;
  }
  ArrayRef<char> raw = value.getRawData();
  for (int64_t i = value.isSplat() ? value.size() : 1; i > 0; --i)
    bytes.append(raw.data(), raw.size());
  return bytes;
}

static FailureOr<std::string> readBytes(memref::GlobalOp global) {
  Attribute value = global.getConstantInitValue();
  if (auto dense = dyn_cast_if_present<DenseElementsAttr>(value))
    return readBytes(dense);
  auto resource = dyn_cast_if_present<DenseResourceElementsAttr>(value);
  if (!resource)
    return global.emitOpError()
           << "expected a constant with a dense or dense_resource value";
  ArrayRef<char> data = resource.getData();
  if (int64_t(data.size()) != getBytes(global.getType()))
    return global.emitOpError()
           << "expected " << getBytes(global.getType())
           << " bytes in the resource '" << resource.getRawHandle().getKey()
           << "', but got " << data.size();
  return std::string(data.begin(), data.end());
}

static LogicalResult embedConstants(ModuleOp module) {
  DenseMap<StringAttr, SmallVector<memref::GetGlobalOp>> uses;
  module.walk([&](memref::GetGlobalOp use) {
    uses[use.getNameAttr().getAttr()].push_back(use);
  });
  auto originals = llvm::to_vector(module.getOps<memref::GlobalOp>());
  Globals globals(module);
  int64_t total = 0;
  for (memref::GlobalOp original : originals) {
    auto found = uses.find(original.getSymNameAttr());
    if (found == uses.end())
      continue;
    if (!isContiguous(original.getType()))
      return original.emitOpError()
             << "expected a contiguous buffer, but got " << original.getType();
    total += getBytes(original.getType());
    if (total > maxConstantBytes)
      return original.emitOpError() << "expected at most " << maxConstantBytes
                                    << " bytes of constants, but got " << total
                                    << "; pass large tensors as arguments";
    std::optional<std::string> bytes = readBytes(original);
    if (!bytes)
      return failure();
    LLVM::GlobalOp global =
        globals.addBytes(original.getLoc(), "constant", *bytes);
    global.setAlignment(constantAlignment);
    for (memref::GetGlobalOp use : found->second) {
      ImplicitLocOpBuilder b(use.getLoc(), use);
      use.replaceAllUsesWith(
          toBuffer(b, LLVM::AddressOfOp::create(b, global), use.getType()));
      use.erase();
    }
  }
  for (memref::GlobalOp original : originals)
    original.erase();
  return success();
}

namespace {
struct EmbedConstantsPass final
    : impl::EmbedConstantsPassBase<EmbedConstantsPass> {
  void runOnOperation() override {
    if (failed(embedConstants(getOperation())))
      signalPassFailure();
  }
};
} // namespace
} // namespace mlir::shoal
