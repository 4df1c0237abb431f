#include "Constants.h"
#include "Globals.h"
#include "Target/Pointers.h"
#include "shoal/Target/Passes.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_EMBEDCONSTANTSPASS
#include "shoal/Target/Passes.h.inc"

/// As for every other buffer.
constexpr int64_t constantAlignment = 256;

static LogicalResult embedConstants(ModuleOp module) {
  DenseMap<StringAttr, SmallVector<memref::GetGlobalOp>> uses;
  module.walk([&](memref::GetGlobalOp use) {
    uses[use.getNameAttr().getAttr()].push_back(use);
  });
  auto originals = llvm::to_vector(module.getOps<memref::GlobalOp>());
  Globals globals(module);
  ConstantReader reader;
  for (memref::GlobalOp original : originals) {
    auto found = uses.find(original.getSymNameAttr());
    if (found == uses.end())
      continue;
    std::optional<std::string> bytes = reader.read(original);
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
