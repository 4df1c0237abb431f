#include "Target/Lowering.h"
#include "Target/Pointers.h"
#include "shoal/Dialect/Host/Host.h"
#include "shoal/Runtime/Image.h"
#include "shoal/Target/Passes.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_EMBEDCONSTANTSPASS
#include "shoal/Target/Passes.h.inc"

/// Code reaches data by 32-bit distances, so an image stays well below 2 GiB.
constexpr int64_t maxConstantBytes = int64_t(3) << 29;

static void appendBytes(DenseElementsAttr value, std::string &bytes) {
  if (value.getElementType().isInteger(1))
    return llvm::append_range(bytes, value.getValues<bool>());
  ArrayRef<char> raw = value.getRawData();
  for (int64_t i = value.isSplat() ? value.size() : 1; i > 0; --i)
    bytes.append(raw.data(), raw.size());
}

/// `total` counts the bytes that the image holds.
static LogicalResult appendBytes(memref::GlobalOp global, std::string &bytes,
                                 int64_t &total) {
  MemRefType type = global.getType();
  if (failed(verifyShapedType(type, [&] { return global.emitOpError(); })))
    return failure();
  if (!isBuffer(type) || !isContiguous(type))
    return global.emitOpError()
           << "expected a contiguous buffer, but got " << type;
  total += getBytes(type);
  if (total > maxConstantBytes)
    return global.emitOpError() << "expected at most " << maxConstantBytes
                                << " bytes of constants, but got " << total
                                << "; pass large tensors as arguments";
  Attribute value = global.getConstantInitValue();
  if (auto dense = dyn_cast_if_present<DenseElementsAttr>(value)) {
    appendBytes(dense, bytes);
    return success();
  }
  auto resource = dyn_cast_if_present<DenseResourceElementsAttr>(value);
  if (!resource)
    return global.emitOpError()
           << "expected a constant with a dense or dense_resource value";
  ArrayRef<char> data = resource.getData();
  if (int64_t(data.size()) != getBytes(type))
    return global.emitOpError()
           << "expected " << getBytes(type) << " bytes in the resource '"
           << resource.getRawHandle().getKey() << "', but got " << data.size();
  bytes.append(data.data(), data.size());
  return success();
}

static SmallVector<memref::GetGlobalOp> getUses(ModuleOp module) {
  SmallVector<memref::GetGlobalOp> uses;
  module.walk([&](memref::GetGlobalOp use) {
    if (SymbolTable::getNearestSymbolTable(use) == module)
      uses.push_back(use);
  });
  return uses;
}

/// If `use` goes back to a global, gives it its own copy of that and the views.
static void copyDefinition(OpOperand &use) {
  Operation *root = use.get().getDefiningOp();
  while (isView(root))
    root = root->getOperand(0).getDefiningOp();
  if (!isa_and_present<memref::GetGlobalOp>(root))
    return;
  Operation *copy = OpBuilder(use.getOwner()).clone(*use.get().getDefiningOp());
  use.set(copy->getResult(0));
  if (isView(copy))
    copyDefinition(copy->getOpOperand(0));
}

/// Whether anything but views uses `buffer`. Views that lead nowhere go.
static bool pruneViews(Value buffer) {
  for (Operation *user : llvm::to_vector(buffer.getUsers()))
    if (isView(user) && !pruneViews(user->getResult(0)))
      user->erase();
  return !buffer.use_empty();
}

/// Leaves only the host's own loads with a `memref.get_global`.
static LogicalResult placeOnDevice(ModuleOp module, SymbolTable &symbols,
                                   int64_t &total) {
  std::optional<func::FuncOp> entry = getEntry(module);
  if (!entry)
    return failure();
  SmallVector<memref::GetGlobalOp> uses = getUses(module);
  walkHostOps(module, [](Operation *op) {
    if (isa<memref::LoadOp>(op))
      copyDefinition(op->getOpOperand(0));
  });
  llvm::erase_if(uses, [&](memref::GetGlobalOp use) {
    return use->getParentOfType<func::FuncOp>() != *entry || !pruneViews(use);
  });
  if (uses.empty())
    return success();

  std::string bytes;
  DenseMap<StringRef, int64_t> offsets;
  for (memref::GetGlobalOp use : uses) {
    int64_t end = llvm::alignTo(bytes.size(), runtime::bufferAlignment);
    if (!offsets.try_emplace(use.getName(), end).second)
      continue;
    bytes.resize(end);
    if (failed(appendBytes(symbols.lookup<memref::GlobalOp>(use.getName()),
                           bytes, total)))
      return failure();
  }
  auto b = ImplicitLocOpBuilder::atBlockBegin(entry->getLoc(), &entry->front());
  Value all = host::ConstantsOp::create(
      b, MemRefType::get(std::ssize(bytes), b.getI8Type()), bytes);
  for (memref::GetGlobalOp use : uses) {
    b = ImplicitLocOpBuilder(use.getLoc(), use);
    Value offset = arith::ConstantIndexOp::create(b, offsets[use.getName()]);
    use->replaceAllUsesWith(ViewOp::create(b, use.getType(), all, offset));
    use.erase();
  }
  return success();
}

static LogicalResult embedConstants(ModuleOp module, bool onDevice) {
  SymbolTable symbols(module);
  int64_t total = 0;
  if (onDevice && failed(placeOnDevice(module, symbols, total)))
    return failure();
  DenseMap<StringRef, LLVM::GlobalOp> globals;
  for (memref::GetGlobalOp use : getUses(module)) {
    ImplicitLocOpBuilder b(use.getLoc(), use.getContext());
    LLVM::GlobalOp &global = globals[use.getName()];
    if (!global) {
      std::string bytes;
      if (failed(appendBytes(symbols.lookup<memref::GlobalOp>(use.getName()),
                             bytes, total)))
        return failure();
      global = LLVM::GlobalOp::create(
          b, LLVM::LLVMArrayType::get(b.getI8Type(), bytes.size()),
          /*isConstant=*/true, LLVM::Linkage::Private,
          "constant." + std::to_string(globals.size() - 1),
          b.getStringAttr(bytes), runtime::bufferAlignment);
      symbols.insert(global);
    }
    b.setInsertionPoint(use);
    use.replaceAllUsesWith(
        toBuffer(b, LLVM::AddressOfOp::create(b, global), use.getType()));
    use.erase();
  }
  for (auto original : llvm::to_vector(module.getOps<memref::GlobalOp>()))
    original.erase();
  return success();
}

namespace {
struct EmbedConstantsPass final
    : impl::EmbedConstantsPassBase<EmbedConstantsPass> {
  using Base::Base;
  void runOnOperation() override {
    if (failed(embedConstants(getOperation(), onDevice)))
      signalPassFailure();
  }
};
} // namespace
} // namespace mlir::shoal
